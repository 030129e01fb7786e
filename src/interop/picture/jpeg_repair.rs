//! Rewrites a JPEG's segments so that `jpeg_decoder` accepts the faults that libjpeg passes over.
//!
//! Nothing is refused here. A segment that cannot be mended goes on to the decoder, which names
//! its fault.

use std::io::Read;

// Markers, by their names in ITU-T T.81, table B.1.
const TEM: u8 = 0x01;
const SOF0: u8 = 0xc0;
const SOF1: u8 = 0xc1;
const SOF2: u8 = 0xc2;
const DHT: u8 = 0xc4;
const SOF15: u8 = 0xcf;
const RST0: u8 = 0xd0;
const RST7: u8 = 0xd7;
const SOI: u8 = 0xd8;
const EOI: u8 = 0xd9;
const SOS: u8 = 0xda;
const DQT: u8 = 0xdb;
const DNL: u8 = 0xdc;
const DRI: u8 = 0xdd;
const DHP: u8 = 0xde;
const APP0: u8 = 0xe0;
const APP1: u8 = 0xe1;
const APP14: u8 = 0xee;
const APP15: u8 = 0xef;
const COM: u8 = 0xfe;

/// A JPEG reduced to the segments that decide its pixels.
#[derive(Default)]
pub struct Repaired {
    /// The start marker and the segments that name the colour space.
    head: Vec<u8>,
    /// The tables, the frame header and the scans.
    body: Vec<u8>,
    components: Vec<Component>,
    is_progressive: bool,
    adobe_transform: Option<u8>,
    /// The EXIF segments, joined: later ones continue the first.
    pub exif: Vec<u8>,
    pub has_end_marker: bool,
}

struct Component {
    id_in_file: u8,
    id: u8,
    /// A bit for each of the 64 coefficients that the scans so far give at full precision.
    coefficients: u64,
}

impl Repaired {
    pub fn new(mut bytes: &[u8]) -> Self {
        let mut file = Self { head: vec![0xff, SOI], ..Self::default() };
        take_marker(&mut bytes);
        while let Some(marker) = take_marker(&mut bytes) {
            file.has_end_marker = marker == EOI;
            match marker {
                RST0..=RST7 => continue,
                TEM if file.components.is_empty() => continue,
                DHT | SOS | DQT | DNL | DRI | APP0..=APP15 | COM => {}
                // A second frame header belongs to something appended.
                SOF0..=SOF15 | DHP if file.components.is_empty() => {}
                _ => break,
            }
            let Some(content) = take_content(&mut bytes) else { break };
            let data = if marker == SOS { take_scan_data(&mut bytes) } else { &[] };
            file.add(marker, content, data);
        }
        if !file.is_progressive {
            // Webcams leave out the standard Huffman tables. The decoder supplies any that are missing
            // only after this motion JPEG label.
            push_segment(&mut file.head, APP0, b"AVI1\0");
        }
        file.push_adobe_segment();
        file
    }

    /// The file for the decoder, with `filler` between its last scan and its end marker.
    pub fn stream<'a>(&'a self, filler: &'a [u8]) -> impl Read {
        self.head.as_slice().chain(self.body.as_slice()).chain(filler).chain(&[0xff, EOI][..])
    }

    /// Whether the scans' headers promise every coefficient of every component.
    pub fn has_every_scan(&self) -> bool {
        !self.components.is_empty()
            && self.components.iter().all(|component| component.coefficients == u64::MAX)
    }

    fn add(&mut self, mut marker: u8, content: &[u8], data: &[u8]) {
        let mut content = content.to_vec();
        match marker {
            APP0..=APP15 | COM => return self.add_metadata(marker, &content),
            _ if self.has_every_scan() => return,
            // This repeats the frame header's height, or else the file is refused on that header.
            DNL => return,
            DQT => mend_quantization_tables(&mut content),
            SOS => self.mend_scan_header(&mut content),
            SOF0..=SOF2 => {
                self.is_progressive = marker == SOF2;
                self.mend_frame_header(&mut content);
                // Baseline differs from extended sequential only in allowing fewer Huffman tables.
                marker = marker.max(SOF1);
            }
            _ => {}
        }
        push_segment(&mut self.body, marker, &content);
        self.body.extend(data);
    }

    fn add_metadata(&mut self, marker: u8, content: &[u8]) {
        match (marker, content) {
            (APP0, _) => push_segment(&mut self.head, marker, content),
            (APP1, [b'E', b'x', b'i', b'f', 0, 0, tiff @ ..]) => self.exif.extend(tiff),
            (APP14, [b'A', b'd', b'o', b'b', b'e', 0, _, _, _, _, _, transform, ..]) => {
                self.adobe_transform = Some(*transform);
            }
            _ => {}
        }
    }

    /// Like libjpeg, takes an unknown colour transform for YCCK or YCbCr, whichever fits.
    fn push_adobe_segment(&mut self) {
        let transform = match self.adobe_transform {
            None => return,
            Some(known @ 0..=2) => known,
            Some(_) if self.components.len() == 4 => 2,
            Some(_) => 1,
        };
        push_segment(&mut self.head, APP14, &[b"Adobe\0\0\0\0\0\0", &[transform][..]].concat());
    }

    /// Numbers the components afresh if two share an identifier.
    fn mend_frame_header(&mut self, header: &mut [u8]) {
        let (entries, _) = header.get_mut(6..).unwrap_or_default().as_chunks_mut::<3>();
        let ids: Vec<u8> = entries.iter().take(4).map(|[id, ..]| *id).collect();
        let repeats = (0..ids.len()).any(|index| ids[..index].contains(&ids[index]));
        for ([id, ..], number) in entries.iter_mut().zip(1..=4) {
            let id_in_file = *id;
            if repeats {
                *id = number;
            }
            self.components.push(Component { id_in_file, id: *id, coefficients: 0 });
        }
    }

    fn mend_scan_header(&mut self, header: &mut [u8]) {
        let [_, selectors @ .., first, last, approximation] = header else { return };
        if !self.is_progressive {
            // A sequential scan has no use for these fields, and some cameras fill them wrongly.
            (*first, *last, *approximation) = (0, 63, 0);
        }
        let is_full_precision = *approximation & 0x0f == 0;
        let band = (*first..=(*last).min(63)).fold(0, |band, index| band | 1 << index);
        // A scan lists components in the frame's order, which tells equal identifiers apart.
        let mut components = self.components.iter_mut();
        for id in selectors.iter_mut().step_by(2) {
            let Some(component) = components.find(|found| found.id_in_file == *id) else { return };
            *id = component.id;
            if is_full_precision {
                component.coefficients |= band;
            }
        }
    }
}

/// Raises steps of zero, which the decoder refuses, to one. No encoder can have divided by them, so
/// they belong to tables or coefficients that are not used.
fn mend_quantization_tables(mut tables: &mut [u8]) {
    while let [format, rest @ ..] = tables {
        let step_bytes = if *format < 0x10 { 1 } else { 2 };
        let Some((steps, rest)) = rest.split_at_mut_checked(64 * step_bytes) else { return };
        for step in steps.chunks_exact_mut(step_bytes) {
            if step.iter().all(|&byte| byte == 0) {
                step[step_bytes - 1] = 1;
            }
        }
        tables = rest;
    }
}

/// Skips to the next marker, past any stray bytes.
fn take_marker(bytes: &mut &[u8]) -> Option<u8> {
    let start = bytes.windows(2).position(|pair| matches!(pair, [0xff, 1..=0xfe]))?;
    let marker = bytes[start + 1];
    *bytes = &bytes[start + 2..];
    Some(marker)
}

fn take_content<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    // The length counts its own two bytes, though some writers give 0 for an empty segment.
    bytes.split_off(..usize::from(u16::from_be_bytes(*length).saturating_sub(2)))
}

/// Takes a scan's entropy-coded data, with its restart markers.
fn take_scan_data<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let ends_scan = |pair: &[u8]| pair[0] == 0xff && !matches!(pair[1], 0 | RST0..=RST7 | 0xff);
    let end = bytes.windows(2).position(ends_scan);
    let (mut data, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
    *bytes = rest;
    while let [before @ .., 0xff] = data {
        data = before;
    }
    // An interrupted download may be padded with zeros, which would decode as if they were pixels.
    // Two are kept, since whole data can end in a stuffed zero and a byte of short codes.
    while end.is_none() && data.ends_with(&[0; 3]) {
        data = &data[..data.len() - 1];
    }
    data
}

fn push_segment(stream: &mut Vec<u8>, marker: u8, content: &[u8]) {
    stream.extend([0xff, marker]);
    // The content came out of a segment, so its length fits in one.
    stream.extend((content.len() as u16 + 2).to_be_bytes());
    stream.extend(content);
}

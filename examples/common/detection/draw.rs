//! Drawing boxes and their labels on a frame.

use anyhow::Result;
use font8x8::legacy::BASIC_LEGACY as GLYPHS;
use samebits::{CpuBackend, Frame, FrameOps, PixelFormat};

use super::Detection;
use super::report::Labels;

/// Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [[u8; 3]; 6] =
    [[230, 159, 0], [86, 180, 233], [0, 158, 115], [240, 228, 66], [213, 94, 0], [204, 121, 167]];
/// The side of a glyph.
const GLYPH: usize = 8;

struct Canvas<'a> {
    pixels: &'a mut [[u8; 3]],
    width: usize,
}

impl Canvas<'_> {
    /// Whatever lies outside the picture is left out.
    fn fill(&mut self, [left, top]: [usize; 2], [width, height]: [usize; 2], colour: [u8; 3]) {
        for row in self.pixels.chunks_mut(self.width).skip(top).take(height) {
            row.iter_mut().skip(left).take(width).for_each(|pixel| *pixel = colour);
        }
    }

    /// Black on `colour`, with dots of `scale` pixels.
    fn write(&mut self, [left, top]: [usize; 2], text: &str, scale: usize, colour: [u8; 3]) {
        self.fill(
            [left, top],
            [(GLYPH * text.chars().count() + 2) * scale, (GLYPH + 2) * scale],
            colour,
        );
        for (place, character) in text.chars().enumerate() {
            let glyph = GLYPHS.get(character as usize).unwrap_or(&GLYPHS[usize::from(b'?')]);
            for dot in (0..GLYPH * GLYPH).filter(|dot| glyph[dot / GLYPH] >> (dot % GLYPH) & 1 == 1)
            {
                let corner = [
                    left + (1 + GLYPH * place + dot % GLYPH) * scale,
                    top + (1 + dot / GLYPH) * scale,
                ];
                self.fill(corner, [scale; 2], [0; 3]);
            }
        }
    }
}

/// A PNG file of `frame`, with the best boxes on top.
pub fn annotated(frame: &Frame, detections: &[Detection], labels: &Labels) -> Result<Vec<u8>> {
    let [height, width] = frame.size();
    let mut pixels = CpuBackend.convert_frame(frame, PixelFormat::Rgb)?.try_into_vec()?;
    let canvas = &mut Canvas { pixels: pixels.as_chunks_mut().0, width };
    let scale = height.max(width).div_ceil(800);
    let line = 2 * scale;
    for Detection { edges, score, class } in detections.iter().rev() {
        let colour = COLOURS[class.unsigned_abs() as usize % COLOURS.len()];
        let [left, top, right, bottom] = edges.map(|edge| edge.round() as usize);
        let [across, down] = [right.saturating_sub(left), bottom.saturating_sub(top)];
        canvas.fill([left, top], [across, line], colour);
        canvas.fill([left, bottom.saturating_sub(line)], [across, line], colour);
        canvas.fill([left, top], [line, down], colour);
        canvas.fill([right.saturating_sub(line), top], [line, down], colour);
        let name = labels.name(*class).map_or_else(|| class.to_string(), String::from);
        canvas.write([left, top], &format!("{name} {score:.2}"), scale, colour);
    }
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    writer.finish()?;
    Ok(file)
}

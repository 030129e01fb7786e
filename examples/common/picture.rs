//! The picture that an example works on.

use std::path::Path;

use anyhow::Result;
use samebits::Picture;

/// The picture at `path`, or else the drawn one, and words that name it and give its size.
pub fn open_or_draw(path: Option<&Path>) -> Result<(Picture, String)> {
    let (picture, name) = match path {
        Some(path) => (Picture::open(path)?, path.display().to_string()),
        None => (drawn(), "a drawn picture".to_owned()),
    };
    let caption = format!("{name} ({}x{})", picture.width(), picture.height());
    Ok((picture, caption))
}

/// A striped ball on the grass under a blue sky, drawn with integers alone.
pub fn drawn() -> Picture {
    const STRIPES: [[i32; 3]; 4] = [[230, 40, 40], [250, 250, 245], [30, 90, 220], [250, 210, 30]];
    const RADIUS: i32 = 100;
    let pixel = |index: usize| {
        let x = index as i32 % 400 - 200;
        let y = index as i32 / 400 - 150;
        let colour = if x * x + y * y < RADIUS * RADIUS {
            let half_chord = (RADIUS * RADIUS - y * y).isqrt();
            let stripe = (3 * (x + half_chord) / half_chord) as usize % STRIPES.len();
            let light = 256 - ((x + 35).pow(2) + (y + 45).pow(2)) / 160;
            STRIPES[stripe].map(|channel| channel * light / 256)
        } else if y < 30 {
            [170 + y / 2, 205 + y / 3, 250]
        } else {
            let in_shadow = (x - 25).pow(2) + 25 * (y - 95).pow(2) < RADIUS * RADIUS;
            let blade = (x * x * 7 + y * y * 13 + x * y).rem_euclid(37);
            [50, 130, 30].map(|channel| (channel + blade) >> u8::from(in_shadow))
        };
        colour.map(|channel| channel as u8)
    };
    Picture::new(300, 400, (0..300 * 400).map(pixel).collect()).expect("the sizes agree")
}

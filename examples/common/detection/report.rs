//! Detections as JSON lines, and one digest of them all.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Detection;

/// The names of the classes.
#[derive(Default)]
pub struct Labels(Vec<String>);

impl Labels {
    /// From a text file with a name on each line.
    pub fn read(path: &Path) -> Result<Self> {
        let text =
            fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self(
            text.trim_start_matches('\u{feff}').lines().map(|line| line.trim().into()).collect(),
        ))
    }

    /// If the file had a line for it.
    pub fn name(&self, class: i32) -> Option<&str> {
        self.0.get(usize::try_from(class).ok()?).map(String::as_str)
    }
}

#[derive(Serialize)]
struct Object<'a> {
    #[serde(rename = "box")]
    edges: [f32; 4],
    score: f32,
    class: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
}

#[derive(Serialize)]
struct Line<'a> {
    frame: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    objects: Vec<Object<'a>>,
}

/// The frames so far.
#[derive(Default)]
pub struct Report {
    /// How many they are.
    pub frames: usize,
    hash: Sha256,
}

impl Report {
    /// Takes in the next frame, and returns its line.
    pub fn add(
        &mut self,
        file: Option<&Path>,
        detections: &[Detection],
        labels: &Labels,
    ) -> Result<String> {
        self.hash.update((detections.len() as u32).to_le_bytes());
        for &Detection { edges, score, class } in detections {
            // A NaN's sign and payload differ between processors.
            let floats = edges
                .into_iter()
                .chain([score])
                .map(|x| if x.is_nan() { 0x7fc0_0000 } else { x.to_bits() });
            floats
                .chain([class.cast_unsigned()])
                .for_each(|word| self.hash.update(word.to_le_bytes()));
        }
        let object = |&Detection { edges, score, class }| Object {
            edges,
            score,
            class,
            label: labels.name(class),
        };
        let file = file.map(Path::to_string_lossy);
        let line = Line {
            frame: self.frames,
            file: file.as_deref(),
            objects: detections.iter().map(object).collect(),
        };
        self.frames += 1;
        Ok(serde_json::to_string(&line)?)
    }

    /// The SHA-256 of each frame's count, and then of its boxes' edges, scores and classes, as words.
    pub fn digest(self) -> String {
        self.hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

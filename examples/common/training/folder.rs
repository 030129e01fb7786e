//! Labelled pictures of one size, from a folder with a subfolder for each class.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressFinish, ProgressIterator};
use samebits::{ByteTensor, CpuBackend, IndexTensor, Picture, Pixels, TensorOps};
use sha2::{Digest, Sha256};

use super::shapes::{SHAPES, SIDE, Split};
use crate::console::note;
use crate::preprocess::{Margin, Preprocessing};

/// All are kept in memory, at 0.2 MB each.
const MOST_PICTURES: usize = 50_000;
/// One picture of so many in each class is held out, from its second on.
const HELD_OUT_EVERY: usize = 5;
const DRAWN_PICTURES: u64 = 800;

/// A square picture `[1, side, side, 3]`, and the number of its class.
pub type Example = (ByteTensor, i32);

/// The pictures of a run.
pub struct Dataset {
    /// The names of the classes, in the order of their numbers.
    pub classes: Vec<String>,
    /// The side of what the network sees of a picture, which is a little larger.
    pub crop: usize,
    /// For learning.
    pub training: Vec<Example>,
    /// For measuring accuracy.
    pub held_out: Vec<Example>,
}

impl Dataset {
    /// Classes and pictures go in the order of their names. Hidden entries are passed over, and a note
    /// counts the other files that are not pictures.
    pub fn read(folder: &Path) -> Result<Self> {
        let folders: Vec<_> = entries(folder)?.into_iter().filter(|path| path.is_dir()).collect();
        let found = folders.len();
        ensure!(
            found >= 2,
            "{} has {found} subfolder(s); expected one for each of two classes or more",
            folder.display()
        );
        let mut files = Vec::new();
        for (label, class) in folders.iter().enumerate() {
            let (pictures, others): (Vec<_>, Vec<_>) =
                entries(class)?.into_iter().partition(|path| is_picture(path));
            if let Some(other) = others.first() {
                note(format_args!(
                    "Leaving out {} that are not JPEG or PNG files, such as {}",
                    others.len(),
                    other.display()
                ));
            }
            let found = pictures.len();
            ensure!(
                found >= 2,
                "{} has {found} picture(s); expected one to learn from and one to hold out",
                class.display()
            );
            files
                .extend(pictures.into_iter().enumerate().map(|(index, path)| (path, label, index)));
            ensure!(
                files.len() <= MOST_PICTURES,
                "{} has over {MOST_PICTURES} pictures, the limit",
                folder.display()
            );
        }
        let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into();
        let mut dataset = Self::empty(folders.iter().map(name).collect(), 224);
        for (path, label, index) in
            files.into_iter().progress().with_finish(ProgressFinish::AndClear)
        {
            dataset.add(Picture::open(path)?.pixels()?, label, index)?;
        }
        Ok(dataset)
    }

    /// A hundred of each of the `train` example's shapes.
    pub fn drawn() -> Result<Self> {
        let mut dataset = Self::empty(SHAPES.map(|(name, _)| name.into()).into(), 56);
        let batch = Split::Training.batch(0, 0..DRAWN_PICTURES)?;
        for (number, picture) in batch.pictures.data().chunks(SIDE * SIDE).enumerate() {
            let grey: Vec<u8> =
                picture.iter().flat_map(|value| [(128.0 + 50.0 * value) as u8; 3]).collect();
            dataset.add(
                Pixels::new(&grey, SIDE, SIDE, 3)?,
                number % SHAPES.len(),
                number / SHAPES.len(),
            )?;
        }
        Ok(dataset)
    }

    fn empty(classes: Vec<String>, crop: usize) -> Self {
        Self { classes, crop, training: Vec::new(), held_out: Vec::new() }
    }

    /// The side of each picture.
    pub fn side(&self) -> usize {
        self.crop * 8 / 7
    }

    /// Takes the middle of picture number `index` of its class.
    fn add(&mut self, pixels: Pixels, label: usize, index: usize) -> Result<()> {
        let side = self.side();
        let preprocessing = Preprocessing { shorter_side: side, crop: side, margin: Margin::Floor };
        let resized = preprocessing.resize(&CpuBackend, pixels)?;
        let square = middle(&resized.reshape([&[1], resized.shape()].concat())?, side)?;
        let set = if index % HELD_OUT_EVERY == 1 { &mut self.held_out } else { &mut self.training };
        set.push((square, label as i32));
        Ok(())
    }

    /// Tells it from other pictures, labels and orders.
    pub fn digest(&self) -> String {
        let mut hash = Sha256::new();
        for (picture, label) in self.training.iter().chain(&self.held_out) {
            hash.update(picture.digest().as_bytes());
            hash.update(label.to_le_bytes());
        }
        hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// The middle `side` by `side` pixels of each of `[N, H, W, 3]`.
pub fn middle(pictures: &ByteTensor, side: usize) -> Result<ByteTensor> {
    let [top, left] = [1, 2].map(|axis| (pictures.shape()[axis] - side) / 2);
    let limits = [pictures.shape()[0], top + side, left + side, 3];
    Ok(CpuBackend.slice(pictures, &[0, top, left, 0], &limits, &[1; 4])?)
}

/// The pictures as one tensor, and their labels as another.
pub fn stacked<'a>(
    examples: impl IntoIterator<Item = &'a Example>,
) -> Result<(ByteTensor, IndexTensor)> {
    let (pictures, labels): (Vec<_>, Vec<_>) =
        examples.into_iter().map(|(picture, label)| (picture, *label)).unzip();
    Ok((CpuBackend.concatenate(&pictures, 0)?, IndexTensor::from_vec([labels.len()], labels)?))
}

/// Those that are not hidden, sorted, since a system lists them in any order.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        listed.with_context(|| format!("cannot read {}", folder.display()))?;
    let is_hidden = |name: &str| name.starts_with('.') || name == "__MACOSX";
    paths.retain(|path| !is_hidden(&path.file_name().unwrap_or_default().to_string_lossy()));
    paths.sort();
    Ok(paths)
}

fn is_picture(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["jpg", "jpeg", "png"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

//! The `finetune` example: its folders, and its bits across backends and across a stop.

use std::fs;
use std::path::Path;

use samebits::{Backend, CpuBackend, Picture, ThreadedCpuBackend};
use samebits_examples::resnet::{Architecture, ResNet};
use samebits_examples::training::Run;
use samebits_examples::training::finetune::{self, FineTuning};
use samebits_examples::training::folder::Dataset;
use samebits_examples::training::program::Trainer;
use samebits_examples::training::settings::{SettingFlags, Settings};
use samebits_examples::weights::Weights;

use super::{assert_fails_with, fixture};
use crate::backends::threaded;

/// Writes a picture under each name.
fn write(folder: &Path, names: &[&str]) {
    let picture = fs::read_dir(fixture("pictures")).unwrap().map(|entry| entry.unwrap().path());
    let picture = picture.filter(|path| Picture::open(path).is_ok()).min().unwrap();
    for path in names.iter().map(|name| folder.join(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::copy(&picture, path).unwrap();
    }
}

#[test]
fn a_folder_is_read_in_the_order_of_its_names_without_what_systems_leave_in_it() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    write(
        folder,
        &[
            "dogs/b.JPG",
            "dogs/a.png",
            "dogs/c.jpeg",
            "dogs/._a.png",
            "dogs/Thumbs.db",
            "README.png",
            ".git/a.png",
        ],
    );
    assert_fails_with(Dataset::read(folder), "has 1 subfolder(s)");
    write(folder, &["\"cats\" é/a.png"]);
    assert_fails_with(Dataset::read(folder), "has 1 picture(s)");
    write(folder, &["\"cats\" é/b.png"]);
    let dataset = Dataset::read(folder).unwrap();
    assert_eq!(dataset.classes, ["\"cats\" é", "dogs"]);
    let labels = [&dataset.training, &dataset.held_out]
        .map(|set| Vec::from_iter(set.iter().map(|example| example.1)));
    assert_eq!(labels, [vec![0, 1, 1], vec![0, 1]]);
    assert_eq!(dataset.training[0].0.shape(), [1, 256, 256, 3]);
    fs::write(folder.join("dogs/broken.png"), "no picture").unwrap();
    assert_fails_with(Dataset::read(folder), "broken.png");
    assert_fails_with(Dataset::read(&folder.join("absent")), "absent");
}

#[test]
fn a_run_that_stops_and_resumes_on_another_backend_keeps_its_bits() {
    let mut dataset = Dataset::drawn().unwrap();
    // The second step begins a new epoch.
    dataset.training.truncate(3);
    let after = |steps: usize, run: Run, backend: &dyn Backend| -> Weights {
        let mut trainer = FineTuning::new(backend, run, &dataset).unwrap();
        (0..steps).for_each(|_| assert!(trainer.step().unwrap() > 0.0));
        trainer.checkpoint(&trainer.run().unwrap()).unwrap()
    };
    let pretrained = Architecture::Resnet18.seeded_weights(0).unwrap();
    let start =
        finetune::start(Settings { batch: 2, ..Settings::default() }, &pretrained, &dataset)
            .unwrap();
    let unbroken = after(3, start.clone(), &CpuBackend);
    assert_ne!(unbroken.get("conv1.weight").unwrap(), pretrained.get("conv1.weight").unwrap());
    assert_eq!(ResNet::load(&unbroken).unwrap().classes(), 8);

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, after(1, start, &CpuBackend).to_bytes().unwrap()).unwrap();
    let resume = |dataset| finetune::resume(file.path(), SettingFlags::default(), 3, dataset);
    let two: ThreadedCpuBackend = threaded(2, Default::default());
    assert_eq!(
        after(2, resume(&dataset).unwrap(), &two).metadata,
        unbroken.metadata,
        "it has a checksum of all"
    );
    assert_fails_with(resume(&Dataset::drawn().unwrap()), "other pictures");
}

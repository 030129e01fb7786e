//! A run as a safetensors file. docs/train.md describes the format.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use samebits::NUMERICS_VERSION;
use serde::{Deserialize, Serialize};

use super::settings::{SettingFlags, Settings};
use super::{Run, digest_of};
use crate::weights::Weights;

/// The file's only metadata entry.
pub const HEADER_KEY: &str = "samebits.train";
/// Raise it with any change to the file, the network, the pictures or the schedule.
const FORMAT_VERSION: u64 = 1;
const DAMAGED_HEADER: &str = "its header is damaged";

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    numerics: u32,
    step: u32,
    settings: Settings,
    checksum: String,
}

/// Whether the file claims to be a checkpoint.
pub fn is_checkpoint(file: &Weights) -> bool {
    file.metadata.contains_key(HEADER_KEY)
}

/// The file that holds a run.
pub fn encode(run: &Run) -> Result<Weights> {
    encode_under(HEADER_KEY, run)
}

/// `key` names the header, and so the program whose run it is.
pub(super) fn encode_under(key: &str, run: &Run) -> Result<Weights> {
    let header = Header {
        version: FORMAT_VERSION,
        numerics: NUMERICS_VERSION,
        step: run.steps_done,
        settings: run.settings,
        checksum: checksum(run)?,
    };
    let mut file = run.state.clone();
    file.metadata.insert(key.into(), serde_json::to_string(&header)?);
    Ok(file)
}

/// The run that a file holds.
pub fn decode(file: &Weights) -> Result<Run> {
    decode_under(HEADER_KEY, file, Run::new)
}

/// `start` gives a run with the tensors that the file must have.
pub(super) fn decode_under(
    key: &str,
    file: &Weights,
    start: impl FnOnce(Settings) -> Result<Run>,
) -> Result<Run> {
    let header = read_header(key, file)?;
    let mut run = start(header.settings).context(DAMAGED_HEADER)?;
    run.steps_done = header.step;
    let initial = run.state.clone();
    for name in initial.names() {
        run.state.insert(name, file.shaped(name, initial.get(name)?.shape())?);
    }
    for name in file.names() {
        ensure!(initial.get(name).is_ok(), "a checkpoint has no tensor `{name}`");
    }
    ensure!(checksum(&run)? == header.checksum, "it is damaged or edited: its checksum is wrong");
    Ok(run)
}

/// The run in the file at `path`, if it can go on to `last_step` as the flags say.
pub fn resume(path: &Path, flags: SettingFlags, last_step: u32) -> Result<Run> {
    resume_with(decode, path, flags, last_step)
}

pub(super) fn resume_with(
    decode: impl FnOnce(&Weights) -> Result<Run>,
    path: &Path,
    flags: SettingFlags,
    last_step: u32,
) -> Result<Run> {
    let read = || -> Result<Run> {
        let run = decode(&Weights::read(path)?)?;
        flags.ensure_agreement(run.settings)?;
        let done = run.steps_done;
        ensure!(
            done <= last_step,
            "it is at step {done}, past step {last_step}; --steps is the step to stop at"
        );
        Ok(run)
    };
    read().with_context(|| format!("cannot resume from {}", path.display()))
}

fn read_header(key: &str, file: &Weights) -> Result<Header> {
    #[derive(Deserialize)]
    struct AnyHeader {
        version: u64,
    }

    let text = file.metadata.get(key).with_context(|| {
        format!("it is not a checkpoint of this program: its metadata has no `{key}`")
    })?;
    // The version comes first, because another format may have other fields.
    let AnyHeader { version } = serde_json::from_str(text).context(DAMAGED_HEADER)?;
    let age = if version > FORMAT_VERSION { "a newer" } else { "an older" };
    ensure!(
        version == FORMAT_VERSION,
        "it has format {version}, from {age} program; this one reads format {FORMAT_VERSION}"
    );
    let header: Header = serde_json::from_str(text).context(DAMAGED_HEADER)?;
    ensure!(
        header.numerics == NUMERICS_VERSION,
        "it was trained with numerics version {}; this build has {NUMERICS_VERSION}, and would not \
         repeat its bits",
        header.numerics
    );
    Ok(header)
}

fn checksum(run: &Run) -> Result<String> {
    let Settings { seed, dropout, batch } = run.settings;
    let heading = format!("{} {seed} {:08x} {batch}\n", run.steps_done, dropout.to_bits());
    Ok(digest_of(&heading, &run.state, run.state.names())?.to_string())
}

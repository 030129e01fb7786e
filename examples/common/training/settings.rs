//! What a user chooses about a run, and the flags that choose it.

use std::fmt::Display;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// A step keeps about 0.7 MB for each picture.
const LARGEST_BATCH: u32 = 1024;

/// With the number of steps, these decide every bit of the result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// Decides the pictures, the first weights and the dropout masks.
    pub seed: u64,
    /// The share of features that a step drops.
    pub dropout: f32,
    /// The number of pictures in a step.
    pub batch: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self { seed: 0, dropout: 0.1, batch: 32 }
    }
}

impl Settings {
    /// Fails if one is out of range.
    pub fn check(self) -> Result<()> {
        let Self { dropout, batch, .. } = self;
        ensure!((0.0..1.0).contains(&dropout), "dropout is {dropout}; expected 0 to under 1");
        ensure!(
            (1..=LARGEST_BATCH).contains(&batch),
            "the batch is {batch}; expected 1 to {LARGEST_BATCH}"
        );
        Ok(())
    }
}

/// The settings that the command line names.
#[derive(Clone, Copy, Default, clap::Args)]
pub struct SettingFlags {
    /// Decides every random choice: of pictures, first weights and dropout masks [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The share of features that a step drops; 0 turns dropout off [default: 0.1]
    #[arg(long, value_name = "P")]
    pub dropout: Option<f32>,
    /// The number of pictures in a step, up to 1024 [default: 32]
    #[arg(long, value_name = "N")]
    pub batch: Option<u32>,
}

impl SettingFlags {
    /// The settings of a new run.
    pub fn or_default(self) -> Settings {
        let default = Settings::default();
        Settings {
            seed: self.seed.unwrap_or(default.seed),
            dropout: self.dropout.unwrap_or(default.dropout),
            batch: self.batch.unwrap_or(default.batch),
        }
    }

    /// Fails if a flag contradicts the settings of a run that is being resumed.
    pub fn ensure_agreement(self, saved: Settings) -> Result<()> {
        fn agree<T: Copy + PartialEq + Display>(
            flag: &str,
            asked: Option<T>,
            saved: T,
        ) -> Result<()> {
            let asked = asked.unwrap_or(saved);
            ensure!(asked == saved, "{flag} is {asked}, but it was trained with {saved}");
            Ok(())
        }
        agree("--seed", self.seed, saved.seed)?;
        agree("--dropout", self.dropout, saved.dropout)?;
        agree("--batch", self.batch, saved.batch)
    }
}

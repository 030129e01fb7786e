//! Files from the Hugging Face hub, downloaded once into a cache.

use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ureq::tls::{RootCerts, TlsConfig};

use super::console::note;
use super::files::write_atomically;

/// What a program that downloads adds to its `--help`.
pub const ENVIRONMENT_HELP: &str = "\
Environment:
  SAMEBITS_CACHE  Folder for downloads [default: `samebits` in the platform's cache folder]
  HF_ENDPOINT     A mirror of Hugging Face to download from
  HF_HUB_OFFLINE  Set to 1 to use only what is in the cache";

const MAX_DOWNLOAD_BYTES: u64 = 2 << 30;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Where files come from and where they are kept.
pub struct Hub {
    /// The hub's address, or `None` to use the cache alone.
    pub endpoint: Option<String>,
    /// The folder that holds `OWNER/MODEL/FILE`.
    pub cache: PathBuf,
    /// How long the server may stay silent. A slow download that keeps moving never times out.
    pub patience: Duration,
}

impl Hub {
    /// The public hub and the user's cache folder, unless `HF_ENDPOINT`, `HF_HUB_OFFLINE` or
    /// `SAMEBITS_CACHE` say otherwise.
    pub fn from_environment() -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let offline = variable("HF_HUB_OFFLINE").is_some_and(|value| {
            ["1", "on", "yes", "true"].iter().any(|word| value.eq_ignore_ascii_case(word))
        });
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let user_cache = || dirs::cache_dir().unwrap_or_else(|| ".cache".into()).join("samebits");
        Self {
            endpoint: (!offline).then(|| endpoint.to_string_lossy().into_owned()),
            cache: variable("SAMEBITS_CACHE").map_or_else(user_cache, PathBuf::from),
            patience: Duration::from_secs(30),
        }
    }

    /// Returns what `parse` makes of a repository's file.
    ///
    /// Only what `parse` accepts is cached, so a proxy's login page is never kept as a model, and
    /// a cached file that it rejects is downloaded again.
    pub fn fetch<T>(
        &self,
        repository: &str,
        file: &str,
        parse: impl Fn(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let path = self.cache.join(repository).join(file);
        match fs::read(&path).map(|bytes| parse(&bytes)) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => note(format_args!("Ignoring {}: {error:#}", path.display())),
            Err(_) => {}
        }

        let endpoint = self.endpoint.as_deref().with_context(|| {
            format!("HF_HUB_OFFLINE is set, and the cache has no usable {repository}/{file}")
        })?;
        let url = format!("{}/{repository}/resolve/main/{file}", endpoint.trim_end_matches('/'));
        note(format_args!("Downloading {repository}/{file} to {}", self.cache.display()));
        let bytes = self.download(&url).with_context(|| format!("Cannot download {url}"))?;
        let value = parse(&bytes).with_context(|| format!("Cannot use what {url} sent"))?;
        if let Err(error) = write_atomically(&path, &bytes) {
            note(format_args!(
                "Cannot keep {}: {error:#}. Set SAMEBITS_CACHE to a folder you can write to.",
                path.display()
            ));
        }
        Ok(value)
    }

    fn download(&self, url: &str) -> Result<Vec<u8>> {
        let agent = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .user_agent(concat!("samebits/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(Some(CONNECT_TIMEOUT))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(self.patience))
            .timeout_per_write(Some(self.patience))
            .build()
            .new_agent();
        let response = agent.get(url).call().map_err(|error| match error {
            ureq::Error::StatusCode(status) => anyhow!("the hub answered with status {status}"),
            error => anyhow!("the hub cannot be reached ({error})"),
        })?;

        let body = response.into_body();
        let style = "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}";
        let progress = body
            .content_length()
            .map_or_else(ProgressBar::no_length, ProgressBar::new)
            .with_style(ProgressStyle::with_template(style)?)
            .with_finish(ProgressFinish::AndClear);
        // The reader fails on a body that ends before its declared length.
        let reader = body.into_with_config().limit(MAX_DOWNLOAD_BYTES).reader();
        let mut bytes = Vec::new();
        let result = progress.wrap_read(reader).read_to_end(&mut bytes);
        result.with_context(|| format!("the download broke off after {} bytes", bytes.len()))?;
        Ok(bytes)
    }
}

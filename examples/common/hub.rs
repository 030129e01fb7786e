//! Files from the Hugging Face hub, downloaded once into its cache and checked against a hash.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, HFRepository, RepoTypeModel};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sha2::{Digest, Sha256};
use tokio::runtime::Runtime;

use super::console::note;
use super::files::write_atomically;

/// What a program that downloads adds to its `--help`.
pub const ENVIRONMENT_HELP: &str = "\
Environment:
  HF_HOME         Hugging Face's folder, which holds its cache [default: ~/.cache/huggingface]
  SAMEBITS_CACHE  A folder for downloads, in place of that cache
  HF_TOKEN        An access token [default: the one that `hf auth login` saved]
  HF_ENDPOINT     A mirror of Hugging Face to download from
  HF_HUB_OFFLINE  Set to 1 to use only what is in the cache";

const MAX_DOWNLOAD_BYTES: u64 = 2 << 30;
/// The client's default of five would keep someone with no network waiting for seconds.
const RETRIES: usize = 2;

/// One version of a file on the hub.
#[derive(Clone, Copy)]
pub struct HubFile {
    /// `OWNER/MODEL`.
    pub repository: &'static str,
    /// The full hash of a commit, so that later changes to the repository do not matter.
    pub commit: &'static str,
    /// The file's path in the repository.
    pub name: &'static str,
    /// The SHA-256 of its content, in lower-case hexadecimal.
    pub sha256: &'static str,
}

impl HubFile {
    fn read_checked(&self, path: &Path) -> Result<Vec<u8>> {
        let bytes = fs::read(path)?;
        let found: String =
            Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        ensure!(
            found == self.sha256,
            "its {} bytes have the SHA-256 {found}; expected {}",
            bytes.len(),
            self.sha256
        );
        Ok(bytes)
    }
}

/// Where files come from and where they are kept.
pub struct Hub {
    /// The address of the hub or a mirror.
    pub endpoint: String,
    /// Whether to use only files that are already here.
    pub offline: bool,
    /// A cache in Hugging Face's layout.
    pub cache: PathBuf,
    /// A folder that holds `OWNER/MODEL/FILE`: what samebits 0.1.0 downloaded, and what does not
    /// come through the cache.
    pub plain_folder: PathBuf,
    /// How long the server may stay silent. A slow download that keeps moving never times out.
    pub patience: Duration,
}

impl Hub {
    /// The public hub and the user's cache, unless the variables of [`ENVIRONMENT_HELP`] say
    /// otherwise. The client finds the token for itself.
    pub fn from_environment() -> Self {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let chosen = variable("SAMEBITS_CACHE").map(PathBuf::from);
        let user_cache = || dirs::cache_dir().unwrap_or_else(|| ".cache".into()).join("samebits");
        Self {
            endpoint: endpoint.to_string_lossy().into_owned(),
            offline: variable("HF_HUB_OFFLINE").is_some_and(|value| {
                ["1", "on", "yes", "true"].iter().any(|word| value.eq_ignore_ascii_case(word))
            }),
            cache: chosen.clone().unwrap_or_else(hf_hub::resolve_cache_dir),
            plain_folder: chosen.unwrap_or_else(user_cache),
            patience: Duration::from_secs(30),
        }
    }

    /// The file's content. A copy with another hash is downloaded again, and such a download is
    /// not kept.
    pub fn fetch(&self, file: &HubFile) -> Result<Vec<u8>> {
        let name = format!("{}/{}", file.repository, file.name);
        let usable = |path: &Path| {
            let ignore = |error: &_| note(format_args!("Ignoring {}: {error:#}", path.display()));
            path.exists().then(|| file.read_checked(path).inspect_err(ignore).ok())?
        };
        let plain_path = self.plain_folder.join(&name);
        if let Some(bytes) = usable(&plain_path) {
            return Ok(bytes);
        }
        let cannot_download = || format!("Cannot download {name} from {}", self.endpoint);
        let client = Client::new(self, *file).with_context(cannot_download)?;
        if let Some(bytes) = client.cached().as_deref().and_then(usable) {
            return Ok(bytes);
        }
        ensure!(!self.offline, "HF_HUB_OFFLINE is set, and the cache has no usable {name}");

        note(format_args!("Downloading {name} to {}", self.cache.display()));
        match client.download(file.commit, None) {
            Err(error) if is_fault_of_cache_or_mirror(&error) => {
                note(format_args!("Going on without the hub's cache: {error:#}"));
                client.download_plainly(&plain_path)
            }
            result => result,
        }
        .with_context(cannot_download)
    }
}

/// The cache must be writable, and needs the hub's commits and headers. A mirror that is a plain
/// file server has neither.
fn is_fault_of_cache_or_mirror(error: &anyhow::Error) -> bool {
    matches!(
        error.downcast_ref(),
        Some(HFError::Io(_) | HFError::EntryNotFound { .. } | HFError::MalformedResponse { .. })
    )
}

/// `hf_hub`'s client for one file, as blocking calls. Its own blocking client has no timeout.
struct Client {
    runtime: Runtime,
    repository: HFRepository<RepoTypeModel>,
    file: HubFile,
    patience: Duration,
}

impl Client {
    fn new(hub: &Hub, file: HubFile) -> Result<Self> {
        let client = HFClient::builder()
            .endpoint(&hub.endpoint)
            .cache_dir(&hub.cache)
            .user_agent(concat!("samebits/", env!("CARGO_PKG_VERSION")))
            .retry_max_attempts(RETRIES)
            .build()?;
        let (owner, model) = hf_hub::split_id(file.repository);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { runtime, repository: client.model(owner, model), file, patience: hub.patience })
    }

    fn cached(&self) -> Option<PathBuf> {
        let request = self.repository.download_file().filename(self.file.name);
        self.runtime.block_on(request.revision(self.file.commit).local_files_only(true).send()).ok()
    }

    /// Downloads into `folder`, or else into the cache.
    fn download(&self, revision: &str, folder: Option<&Path>) -> Result<Vec<u8>> {
        let style = "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}";
        let bar = ProgressBar::no_length()
            .with_style(ProgressStyle::with_template(style)?)
            .with_finish(ProgressFinish::AndClear);
        let request = (self.repository.download_file().filename(self.file.name))
            .revision(revision)
            .maybe_local_dir(folder)
            // Any copy in the cache has failed its check.
            .force_download(true)
            .progress(Meter(bar.clone()));
        let path = self.runtime.block_on(self.while_moving(request.send(), &bar))??;
        self.file.read_checked(&path).inspect_err(|_| {
            // Other programs share the cache, and trust what they find in it. A file that cannot
            // be removed fails its check again next time.
            let _ = path.canonicalize().and_then(fs::remove_file);
            let _ = fs::remove_file(&path);
        })
    }

    /// Downloads from the main branch, past the cache, and tries to keep the file at `path`.
    fn download_plainly(&self, path: &Path) -> Result<Vec<u8>> {
        let bytes = self.download("main", Some(tempfile::tempdir()?.path()))?;
        if let Err(error) = write_atomically(path, &bytes) {
            note(format_args!(
                "Cannot keep {}: {error:#}. Set SAMEBITS_CACHE to a folder you can write to.",
                path.display()
            ));
        }
        Ok(bytes)
    }

    /// Waits for `download`, unless `bar` shows that it has stalled or has no end.
    async fn while_moving<F: Future>(&self, download: F, bar: &ProgressBar) -> Result<F::Output> {
        let mut download = pin!(download);
        loop {
            let before = bar.position();
            if let Ok(outcome) = tokio::time::timeout(self.patience, &mut download).await {
                return Ok(outcome);
            }
            ensure!(bar.position() > before, "timeout: nothing came for {:?}", self.patience);
            ensure!(bar.position() <= MAX_DOWNLOAD_BYTES, "it is over {MAX_DOWNLOAD_BYTES} bytes");
        }
    }
}

/// Moves a bar as the client reports progress.
struct Meter(ProgressBar);

impl ProgressHandler for Meter {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        let received = match event {
            DownloadEvent::Start { total_bytes, .. } => return self.0.set_length(*total_bytes),
            DownloadEvent::Progress { files } => {
                files.iter().map(|file| file.bytes_completed).sum()
            }
            DownloadEvent::AggregateProgress { bytes_completed, .. } => *bytes_completed,
            DownloadEvent::Complete => return,
        };
        // The two kinds of report can be out of step.
        self.0.set_position(self.0.position().max(received));
    }
}

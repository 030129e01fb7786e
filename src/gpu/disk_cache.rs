//! Keeping the driver's compiled shaders in a file, where the interface allows that: on Vulkan.
#![allow(unsafe_code)]

use std::io::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::context::{Context, failure};
use crate::error::Result;

/// The file is the SHA-256 of the driver's data, and then that data.
pub struct DiskCache {
    pub handle: wgpu::PipelineCache,
    path: PathBuf,
}

impl DiskCache {
    /// A file that is missing, damaged or of another driver gives an empty cache.
    pub fn open(context: &Context, folder: &Path) -> Result<Option<Self>> {
        let unusable =
            |error| failure(format_args!("cannot keep shaders in {}: {error}", folder.display()));
        std::fs::create_dir_all(folder)
            .and_then(|()| tempfile::tempfile_in(folder))
            .map_err(unusable)?;
        let is_supported = context.handle.features().contains(wgpu::Features::PIPELINE_CACHE);
        let name =
            wgpu::util::pipeline_cache_key(&context.handle.adapter_info()).filter(|_| is_supported);
        let Some(path) = name.map(|name| folder.join(name)) else { return Ok(None) };
        let file = std::fs::read(&path).unwrap_or_default();
        let parts = file.split_at_checked(Sha256::output_size());
        let data = parts
            .filter(|(digest, data)| **digest == Sha256::digest(data)[..])
            .map(|(_, data)| data);
        let descriptor = wgpu::PipelineCacheDescriptor { label: None, data, fallback: true };
        // SAFETY: the data came from `get_data`, as its digest shows, and wgpu checks that it is this driver's.
        let handle =
            context.guard(0, || unsafe { context.handle.create_pipeline_cache(&descriptor) })?;
        Ok(Some(Self { handle, path }))
    }

    /// Replaces the file whole, so that a process that reads it meanwhile sees the old one or the new.
    pub fn save(&self) -> std::io::Result<()> {
        let (Some(data), Some(folder)) = (self.handle.get_data(), self.path.parent()) else {
            return Ok(());
        };
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&Sha256::digest(&data))?;
        file.write_all(&data)?;
        file.persist(&self.path)?;
        Ok(())
    }
}

//! This module holds one reading of a clone: a running reader, and the exclusive right to change
//! the clone's record.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::git::Repository;
use ringwall_sandbox::engine::Access;

use super::reader::{CloneReader, CloneReaders};
use super::survey::CloneSurvey;
use super::{CloneRecord, WorkspaceFolder, git_settings};

/// A survey has room for some hundred thousand refs and files.
const SURVEY_BYTES: u64 = 64 << 20;

pub(super) struct CloneReading {
    pub(super) record: CloneRecord,
    reader: CloneReader,
    lock: File,
}

impl WorkspaceFolder {
    /// Locks the clone's record and starts a reader. Call [`CloneReading::end`] whatever happens.
    pub(super) async fn start_reading(
        &self,
        readers: &CloneReaders,
        repository: &Repository,
        access: Access,
    ) -> Result<CloneReading> {
        let lock = self.lock_reading().await?;
        let record = self.clone_record()?;
        let record =
            record.context(Failure::usage("there is no clone to bring commits back from"))?;
        let settings = self.beside("settings");
        git_settings::write(repository, &settings)?;
        Ok(CloneReading { record, reader: readers.start(self, access, &settings).await?, lock })
    }
}

impl CloneReading {
    /// Stops the reader. Hold the returned lock until the record is written.
    pub(super) async fn end(self) -> Result<(CloneRecord, File)> {
        self.reader.stop().await?;
        Ok((self.record, self.lock))
    }

    /// Runs one verb of the reader's script on the repository at `path`.
    pub(super) async fn ask(
        &self,
        path: &Path,
        arguments: Vec<String>,
        input: &str,
        limit: u64,
    ) -> Result<File> {
        let format = if self.record.base.as_str().len() == 64 { "sha256" } else { "sha1" };
        self.reader.ask(path, [vec![format.to_owned()], arguments].concat(), input, limit).await
    }

    /// Lists what the repository at `path` holds. `with_files` also lists each file of its
    /// untracked folders.
    pub(super) async fn survey(&self, path: &Path, with_files: bool) -> Result<CloneSurvey> {
        let arguments = ["survey"].into_iter().chain(with_files.then_some("files"));
        let asked = self.ask(path, arguments.map(str::to_owned).collect(), "", SURVEY_BYTES);
        let mut bytes = Vec::new();
        asked.await?.read_to_end(&mut bytes)?;
        Ok(CloneSurvey::parse(&String::from_utf8_lossy(&bytes), path))
    }
}

//! Writes the audit log. [`ringwall_protocol::audit`] defines its format.
//!
//! Each record goes to the kernel in one write, before the thing that it allows happens. A proxy
//! that is killed therefore loses no such record.

mod file;
mod fold;

use std::io;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Context;
use ringwall_protocol::audit::{FORMAT, Fields, Head, LogEvent, LogFields, Record};

use self::file::LogFile;
use self::fold::Folds;
use crate::lock::lock;

/// Folded counts are written out, and a failed log is tried again, at this interval.
const FLUSH_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Log {
    writer: Mutex<Writer>,
    folds: Mutex<Folds>,
}

struct Writer {
    file: LogFile,
    /// This many records could not be written since the last one that could.
    lost: u64,
}

impl Log {
    pub(crate) fn open(folder: &Path) -> anyhow::Result<Self> {
        let started = LogFields {
            detail: Some(concat!("ringwall-proxy ", env!("CARGO_PKG_VERSION")).to_owned()),
            format: Some(FORMAT),
            ..LogFields::new(LogEvent::Started)
        };
        let file = LogFile::open(folder)
            .and_then(|mut file| file.append(Record::now(Fields::Log(started))).map(|_| file))
            .with_context(|| format!("cannot write the audit log in {}", folder.display()))?;
        Ok(Self { writer: Mutex::new(Writer { file, lost: 0 }), folds: Mutex::default() })
    }

    /// Writes a record and returns its number.
    pub(crate) fn write(&self, fields: Fields) -> io::Result<u64> {
        lock(&self.writer).write(Record::now(fields))
    }

    /// Writes a record of something that has happened already. A failure is counted as a lost
    /// record.
    pub(crate) fn note(&self, fields: Fields) {
        let _ = self.write(fields);
    }

    /// Writes a decision that lets nothing out, or adds it to a count if there is a flood of them.
    pub(crate) fn note_or_fold(&self, fields: Fields) {
        let unfolded = lock(&self.folds).offer(Record::now(fields));
        if let Some(record) = unfolded {
            let _ = lock(&self.writer).write(record);
        }
    }

    /// Fails for as long as the log cannot be written.
    pub(crate) fn check(&self) -> io::Result<()> {
        lock(&self.writer).resume()
    }

    /// Writes out the folded counts, and returns the head after them.
    pub(crate) fn flush(&self) -> Head {
        let counts = lock(&self.folds).drain();
        let mut writer = lock(&self.writer);
        for record in counts {
            let _ = writer.write(record);
        }
        writer.file.head()
    }

    pub(crate) async fn flush_regularly(&self) {
        loop {
            tokio::time::sleep(FLUSH_INTERVAL).await;
            if self.check().is_ok() {
                self.flush();
            }
        }
    }

    /// Writes the last records of a proxy that stops in good order.
    pub(crate) fn stop(&self) {
        self.flush();
        self.note(Fields::Log(LogFields::new(LogEvent::Stopped)));
    }
}

impl Writer {
    /// Appends `record`, or counts it as lost.
    fn write(&mut self, record: Record) -> io::Result<u64> {
        let written = self.resume().and_then(|()| self.file.append(record));
        if let Err(error) = &written {
            if self.lost == 0 {
                tracing::error!(
                    "the audit log cannot be written, so new connections are refused: {error}"
                );
            }
            self.lost += 1;
        }
        written
    }

    /// If records were lost, writes one that says how many.
    fn resume(&mut self) -> io::Result<()> {
        if self.lost > 0 {
            let detail =
                "this many records could not be written; new connections were refused meanwhile";
            self.file.append(Record::now(Fields::Log(LogFields {
                detail: Some(detail.to_owned()),
                count: Some(self.lost),
                ..LogFields::new(LogEvent::Resumed)
            })))?;
            self.lost = 0;
            tracing::info!("the audit log can be written again");
        }
        Ok(())
    }
}

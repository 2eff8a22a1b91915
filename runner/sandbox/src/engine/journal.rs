//! Keeps on this machine what a command has printed, so that another runner can take the command over.
//!
//! The file has one line of JSON, and then init's frames as they came. It goes when its sandbox ends.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::Result;
use bytes::{Bytes, BytesMut};
use ringwall_base::state::SandboxFolder;
use ringwall_protocol::resumable::{Frame, ResumeKey, SuccessToken};
use serde::{Deserialize, Serialize};

const FILE: &str = "journal";

/// The place of one sandbox's journal.
pub struct Journal {
    path: PathBuf,
    /// The caller's number for the command, which tells it from those that it is done with.
    number: u32,
}

pub(super) struct OpenJournal {
    file: File,
    number: u32,
}

/// These lead to the init that runs a command, and tell its answer from a forged one.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct KeeperKeys {
    pub(super) name: String,
    pub(super) token: SuccessToken,
    pub(super) key: ResumeKey,
}

#[derive(Serialize, Deserialize)]
struct Header {
    number: u32,
    keys: KeeperKeys,
}

impl Journal {
    pub(crate) fn of(folder: &SandboxFolder, number: u32) -> Journal {
        Journal { path: folder.path().join(FILE), number }
    }

    /// Gives the number of the command that a sandbox has a journal of, if it has one.
    pub fn number_in(folder: &SandboxFolder) -> Option<u32> {
        let mut file = BufReader::new(File::open(folder.path().join(FILE)).ok()?);
        Some(read_header(&mut file)?.number)
    }

    pub(crate) fn remove(folder: &SandboxFolder) -> io::Result<()> {
        match fs::remove_file(folder.path().join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Also gives the whole frames that an earlier runner has written, if there are any.
    pub(super) fn open(self) -> Result<(OpenJournal, Option<(KeeperKeys, BytesMut)>)> {
        let file =
            File::options().read(true).append(true).create(true).mode(0o600).open(self.path)?;
        let mut reader = BufReader::new(&file);
        let header = read_header(&mut reader).filter(|header| header.number == self.number);
        let mut frames = Vec::new();
        reader.read_to_end(&mut frames)?;
        let mut whole = 0;
        while let Ok(Some((_, size))) = Frame::read(&frames[whole..]) {
            whole += size;
        }
        // A frame that was cut short was never confirmed, so init sends it again.
        file.set_len(file.metadata()?.len() - (frames.len() - whole) as u64)?;
        frames.truncate(whole);
        let earlier =
            header.filter(|_| whole > 0).map(|header| (header.keys, Bytes::from(frames).into()));
        Ok((OpenJournal { file, number: self.number }, earlier))
    }
}

impl OpenJournal {
    pub(super) fn begin(&mut self, keys: &KeeperKeys) -> Result<()> {
        let header = serde_json::to_string(&Header { number: self.number, keys: keys.clone() })?;
        self.file.set_len(0)?;
        self.append(format!("{header}\n").as_bytes())
    }

    pub(super) fn append(&mut self, frame: &[u8]) -> Result<()> {
        Ok(self.file.write_all(frame)?)
    }
}

fn read_header(file: &mut impl BufRead) -> Option<Header> {
    let mut line = String::new();
    file.read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_frames_of_the_same_command_are_given_to_the_next_runner() {
        let folder = tempfile::tempdir().unwrap();
        let open = |number| Journal { path: folder.path().join(FILE), number }.open().unwrap();
        let (mut first, earlier) = open(1);
        assert!(earlier.is_none());
        first.begin(&KeeperKeys { name: "a".into(), token: [1; 16], key: [2; 16] }).unwrap();
        assert!(open(1).1.is_none(), "a command that was not ready has not run");

        let [ready, output] = [Frame::Ready, Frame::Stdout(b"one")].map(Frame::to_bytes);
        first.append(&[&ready, &output[..6]].concat()).unwrap();
        let (mut second, earlier) = open(1);
        assert_eq!(earlier.unwrap().1, ready);
        second.append(&output).unwrap();
        assert_eq!(open(1).1.unwrap().1, [ready, output].concat());
        assert!(open(2).1.is_none());
    }
}

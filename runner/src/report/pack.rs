//! A pack holds one sandbox's policy, proofs and audit log in a tar file, for someone else to
//! verify and report on.
//!
//! The log is the evidence. The policy and the proof are copies of what it records, for readers
//! without Ringwall, and a pack in which they differ from it counts as altered.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::project::POLICY_FILE;
use ringwall_base::version;
use ringwall_protocol::audit::{self as format, Fields, Head, PolicyEvent};
use ringwall_sandbox::audit::{self, AuditReader, Integrity, IntegrityState};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::LogSource;

const VERSION: u32 = 1;
const MANIFEST: &str = "manifest.json";
const PROOFS: &str = "proofs.json";
const MEMBERS: [&str; 4] = [MANIFEST, POLICY_FILE, PROOFS, format::FILE];

/// A manifest is a few short fields.
const MAX_MANIFEST_BYTES: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    subject: String,
    sandbox: String,
    purpose: Option<String>,
    head: Head,
}

/// This is a pack whose files are in a temporary folder until it is dropped.
pub struct Pack {
    manifest: Manifest,
    folder: TempDir,
}

/// Returns whether the file starts as a tar file does.
pub fn is_pack(path: &Path) -> bool {
    let mut header = tar::Header::new_old();
    let read = File::open(path)
        .and_then(|mut file| io::Read::read_exact(&mut file, header.as_mut_bytes()));
    read.is_ok() && (header.as_ustar().is_some() || header.as_gnu().is_some())
}

impl Pack {
    /// Makes a pack of the log as it stands, with its rotated files joined.
    pub fn of(subject: String, log: &LogSource) -> Result<Pack> {
        let folder = TempDir::new()?;
        let path = folder.path().join(format::FILE);
        let mut reader = AuditReader::open(&log.path);
        let mut joined = BufWriter::new(File::create(&path)?);
        while let Some(line) = reader.next_line()? {
            joined.write_all(line)?;
            reader.refuse_newer()?;
        }
        joined.write_all(reader.line())?;
        joined.flush()?;

        let head =
            log.head.or(audit::head(&path)?).context(Failure::usage("the log has no records"))?;
        let sandbox = log.id.clone();
        let purpose = log.purpose.clone();
        let manifest = Manifest { version: VERSION, subject, sandbox, purpose, head };
        fs::write(folder.path().join(MANIFEST), serde_json::to_vec_pretty(&manifest)?)?;
        for (name, text) in copies(&path)? {
            fs::write(folder.path().join(name), text)?;
        }
        Ok(Pack { manifest, folder })
    }

    /// Unpacks the four members, each once and as a plain file, and refuses anything else.
    pub fn open(path: &Path) -> Result<Pack> {
        let folder = TempDir::new()?;
        let unpacked = unpack(path, folder.path());
        // The manifest is the first member, and its version is checked first, so that a newer pack
        // is reported as newer and not as broken.
        let manifest = fs::read(folder.path().join(MANIFEST)).unwrap_or_default();
        let manifest: Value = serde_json::from_slice(&manifest).unwrap_or_default();
        version::check(path.display(), manifest["version"].as_u64().unwrap_or(0), VERSION)?;
        unpacked.with_context(|| Failure::no(format!("{} is not a whole pack", path.display())))?;
        let manifest = serde_json::from_value(manifest)
            .context(Failure::no("the pack's manifest is damaged"))?;
        Ok(Pack { manifest, folder })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let write = || -> io::Result<()> {
            let mut archive = tar::Builder::new(NamedTempFile::new_in(path.with_file_name("."))?);
            archive.mode(tar::HeaderMode::Deterministic);
            archive.sparse(false);
            for name in MEMBERS {
                archive.append_path_with_name(self.folder.path().join(name), name)?;
            }
            archive.into_inner()?.persist(path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn subject(&self) -> &str {
        &self.manifest.subject
    }

    pub fn log(&self) -> LogSource {
        let Manifest { sandbox, purpose, head, .. } = &self.manifest;
        let path = self.folder.path().join(format::FILE);
        LogSource { id: sandbox.clone(), purpose: purpose.clone(), path, head: Some(*head) }
    }

    /// Verifies the pack against `head`, which must have come by another way than the pack. Without
    /// a head, the pack only vouches for itself.
    pub fn verify(&self, head: Option<Head>) -> Result<Integrity> {
        let log = self.log().path;
        let mut integrity = audit::verify(&log, head.or(Some(self.manifest.head)))?;
        let inside = format!("{}/", self.folder.path().display());
        integrity.details.iter_mut().for_each(|detail| *detail = detail.replace(&inside, ""));
        if !integrity.ok {
            return Ok(integrity);
        }
        for (name, text) in copies(&log)? {
            let copy = self.folder.path().join(name);
            if fs::metadata(&copy)?.len() != text.len() as u64
                || fs::read(&copy)? != text.as_bytes()
            {
                let details = vec![format!("{name} is not what the log records")];
                return Ok(Integrity {
                    ok: false,
                    state: IntegrityState::Altered,
                    head: None,
                    details,
                    ..integrity
                });
            }
        }
        if head.is_none() {
            integrity.kept_head = None;
            integrity.details.push("that head is the pack's own: get it from the sender by another way, and give it as --head".into());
        }
        Ok(integrity)
    }
}

fn unpack(path: &Path, folder: &Path) -> Result<()> {
    let mut missing = HashSet::from(MEMBERS);
    for entry in tar::Archive::new(File::open(path)?).entries()? {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let fits = name != MANIFEST || entry.size() <= MAX_MANIFEST_BYTES;
        if !missing.remove(name.as_str()) || !entry.header().entry_type().is_file() || !fits {
            bail!("{name:?} does not belong in it");
        }
        if io::copy(&mut entry, &mut File::create(folder.join(&name))?)? != entry.size() {
            bail!("it ends in the middle of {name}");
        }
    }
    if let Some(name) = missing.into_iter().min() {
        bail!("it lacks {name}");
    }
    Ok(())
}

/// Returns the pack's copies of the last policy and of the proofs' records. They are exactly as in
/// the log, so that any version of Ringwall makes the same bytes.
fn copies(log: &Path) -> Result<[(&'static str, String); 2]> {
    let mut reader = AuditReader::open(log);
    let mut policy = String::new();
    let mut proofs = Vec::new();
    while let Some(line) = reader.next_line()? {
        let Ok(record) = serde_json::from_slice::<format::Record>(line) else { continue };
        match record.fields {
            Fields::Policy(change) if change.event == PolicyEvent::Applied => {
                policy = change.policy.unwrap_or_default()
            }
            Fields::Proof(_) => proofs.push(String::from_utf8_lossy(line).trim_end().to_owned()),
            _ => {}
        }
    }
    Ok([(POLICY_FILE, policy), (PROOFS, format!("[\n{}\n]\n", proofs.join(",\n")))])
}

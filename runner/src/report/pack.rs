//! A pack holds the policy, proofs and audit log of one sandbox, or of each sandbox of one run, in a
//! tar file. It is for someone else to verify and report on.
//!
//! The log is the evidence. The policy and the proof are copies of what it records, for readers
//! without Ringwall, and a pack in which they differ from it counts as altered.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::slice;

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

/// A sandbox's pack has version 1, which every release reads. A run's has a folder for each sandbox.
const VERSION_OF_SANDBOX: u32 = 1;
const VERSION_OF_RUN: u32 = 2;

const MANIFEST: &str = "manifest.json";
const PROOFS: &str = "proofs.json";
const OF_EACH_SANDBOX: [&str; 3] = [POLICY_FILE, PROOFS, format::FILE];

/// A manifest has a few short fields for each sandbox, so this is room for some 5,000 of those.
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u32,
    subject: String,
    #[serde(flatten)]
    contents: Contents,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Contents {
    Sandbox(Part),
    Run { sandboxes: Vec<Part> },
}

#[derive(Serialize, Deserialize)]
struct Part {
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
    /// Makes a pack of `logs` as they stand, with their rotated files joined. Unless it `is_of_run`,
    /// there is one.
    pub fn of(subject: String, is_of_run: bool, logs: &[LogSource]) -> Result<Pack> {
        let folder = TempDir::new()?;
        let mut sandboxes = Vec::new();
        for (index, log) in logs.iter().enumerate() {
            sandboxes.push(copy_log(log, &folder.path().join(prefix(is_of_run, index)))?);
        }
        let manifest = match sandboxes.pop_if(|_| !is_of_run) {
            Some(only) => {
                Manifest { version: VERSION_OF_SANDBOX, subject, contents: Contents::Sandbox(only) }
            }
            None => {
                Manifest { version: VERSION_OF_RUN, subject, contents: Contents::Run { sandboxes } }
            }
        };
        fs::write(folder.path().join(MANIFEST), serde_json::to_vec_pretty(&manifest)?)?;
        Ok(Pack { manifest, folder })
    }

    /// Unpacks the members that the manifest calls for, each once and as a plain file, and refuses
    /// anything else.
    pub fn open(path: &Path) -> Result<Pack> {
        let broken = || Failure::no(format!("{} is not a whole pack", path.display()));
        let manifest = read_manifest(path).with_context(broken)?;
        // The version is checked first, so that a newer pack is reported as newer and not as broken.
        version::check(path.display(), manifest["version"].as_u64().unwrap_or(0), VERSION_OF_RUN)?;
        let manifest = serde_json::from_value(manifest)
            .ok()
            .filter(|manifest: &Manifest| !manifest.parts().is_empty());
        let manifest = manifest.context(Failure::no("the pack's manifest is damaged"))?;
        let pack = Pack { manifest, folder: TempDir::new()? };
        pack.unpack(path).with_context(broken)?;
        Ok(pack)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let write = || -> io::Result<()> {
            let mut archive = tar::Builder::new(NamedTempFile::new_in(path.with_file_name("."))?);
            archive.mode(tar::HeaderMode::Deterministic);
            archive.sparse(false);
            for name in self.members() {
                archive.append_path_with_name(self.folder.path().join(&name), name)?;
            }
            archive.into_inner()?.persist(path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn subject(&self) -> &str {
        &self.manifest.subject
    }

    pub fn is_of_run(&self) -> bool {
        matches!(self.manifest.contents, Contents::Run { .. })
    }

    /// Returns the head that vouches for the pack. That of a run is a chain over its logs' heads.
    pub fn head(&self) -> Head {
        match &self.manifest.contents {
            Contents::Sandbox(only) => only.head,
            Contents::Run { sandboxes } => sandboxes.iter().fold(Head::default(), |chain, part| {
                chain.after(format!("{} {}", part.head, part.sandbox).as_bytes())
            }),
        }
    }

    /// Verifies each log against `head`, which must have come by another way than the pack. Without
    /// a head, the pack only vouches for itself.
    pub fn verify_each(&self, head: Option<Head>) -> Result<Vec<(LogSource, Integrity)>> {
        let mut all = Vec::new();
        for (index, Part { sandbox, purpose, head: own }) in
            self.manifest.parts().iter().enumerate()
        {
            let path = self.folder.path().join(prefix(self.is_of_run(), index)).join(format::FILE);
            let mut integrity =
                self.verify_log(&path, head.filter(|_| !self.is_of_run()).unwrap_or(*own))?;
            if self.is_of_run() && head.is_some_and(|head| head != self.head()) {
                integrity = altered(
                    integrity,
                    "the pack's logs are not those that the head stands for".into(),
                );
            } else if integrity.ok && head.is_none() {
                integrity.kept_head = None;
                integrity.details.push("that head is the pack's own: get it from the sender by another way, and give it as --head".into());
            }
            all.push((
                LogSource { id: sandbox.clone(), purpose: purpose.clone(), path, head: Some(*own) },
                integrity,
            ));
        }
        Ok(all)
    }

    /// Does what [`Self::verify_each`] does, and gives one result for the whole pack.
    pub fn verify(&self, head: Option<Head>) -> Result<Integrity> {
        let mut each = self.verify_each(head)?;
        if let Some((_, only)) = each.pop_if(|_| !self.is_of_run()) {
            return Ok(only);
        }
        let whole = Integrity::of_all(each.into_iter().map(|(log, integrity)| (log.id, integrity)));
        Ok(Integrity { head: whole.ok.then(|| self.head()), kept_head: head, ..whole })
    }

    fn verify_log(&self, log: &Path, head: Head) -> Result<Integrity> {
        let mut integrity = audit::verify(log, Some(head))?;
        let inside = format!("{}/", self.folder.path().display());
        integrity.details.iter_mut().for_each(|detail| *detail = detail.replace(&inside, ""));
        if !integrity.ok {
            return Ok(integrity);
        }
        for (name, text) in copies(log)? {
            let copy = log.with_file_name(name);
            if fs::metadata(&copy)?.len() != text.len() as u64
                || fs::read(&copy)? != text.as_bytes()
            {
                return Ok(altered(integrity, format!("{name} is not what the log records")));
            }
        }
        Ok(integrity)
    }

    /// Returns the names of the pack's members, with the manifest first.
    fn members(&self) -> impl Iterator<Item = String> {
        let prefixes =
            (0..self.manifest.parts().len()).map(|index| prefix(self.is_of_run(), index));
        let files =
            prefixes.flat_map(|prefix| OF_EACH_SANDBOX.map(|name| format!("{prefix}{name}")));
        [MANIFEST.to_owned()].into_iter().chain(files)
    }

    fn unpack(&self, path: &Path) -> Result<()> {
        let mut missing: HashSet<_> = self.members().collect();
        for entry in tar::Archive::new(File::open(path)?).entries()? {
            let mut entry = entry?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            if !missing.remove(&name) || !entry.header().entry_type().is_file() {
                bail!("{name:?} does not belong in it");
            }
            let file = self.folder.path().join(&name);
            fs::create_dir_all(file.with_file_name(""))?;
            if io::copy(&mut entry, &mut File::create(file)?)? != entry.size() {
                bail!("it ends in the middle of {name}");
            }
        }
        if let Some(name) = missing.into_iter().min() {
            bail!("it lacks {name}");
        }
        Ok(())
    }
}

impl Manifest {
    fn parts(&self) -> &[Part] {
        match &self.contents {
            Contents::Sandbox(only) => slice::from_ref(only),
            Contents::Run { sandboxes } => sandboxes,
        }
    }
}

/// Returns the folder in a pack that holds one sandbox's files.
fn prefix(is_of_run: bool, index: usize) -> String {
    if is_of_run { format!("{:03}/", index + 1) } else { String::new() }
}

fn altered(integrity: Integrity, fault: String) -> Integrity {
    Integrity {
        ok: false,
        state: IntegrityState::Altered,
        head: None,
        details: vec![fault],
        ..integrity
    }
}

/// Writes one sandbox's files into `folder`.
fn copy_log(log: &LogSource, folder: &Path) -> Result<Part> {
    fs::create_dir_all(folder)?;
    let path = folder.join(format::FILE);
    let mut reader = AuditReader::open(&log.path);
    let mut joined = BufWriter::new(File::create(&path)?);
    while let Some(line) = reader.next_line()? {
        joined.write_all(line)?;
        reader.refuse_newer()?;
    }
    joined.write_all(reader.line())?;
    joined.flush()?;
    for (name, text) in copies(&path)? {
        fs::write(folder.join(name), text)?;
    }
    let head =
        log.head.or(audit::head(&path)?).context(Failure::usage("the log has no records"))?;
    Ok(Part { sandbox: log.id.clone(), purpose: log.purpose.clone(), head })
}

/// Returns the manifest's JSON, which is null if it is not JSON.
fn read_manifest(path: &Path) -> Result<Value> {
    for entry in tar::Archive::new(File::open(path)?).entries()? {
        let entry = entry?;
        if *entry.path_bytes() == *MANIFEST.as_bytes() && entry.size() <= MAX_MANIFEST_BYTES {
            return Ok(serde_json::from_reader(io::BufReader::new(entry)).unwrap_or_default());
        }
    }
    bail!("it lacks {MANIFEST}")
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

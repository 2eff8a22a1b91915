//! This module finds and checks the two static programs that go into the appliance image.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use elf::ElfBytes;
use elf::abi::{DT_NEEDED, EM_AARCH64, EM_X86_64, PT_INTERP};
use elf::endian::AnyEndian;
use ringwall_sandbox::build_context::digest;

use super::memo::Stamp;

const NAMES: [&str; 2] = ["ringwall-proxy", "ringwall-init"];

pub const REMEDY: &str = "on Linux, keep ringwall, ringwall-proxy and ringwall-init in one folder, \
                          as `cargo install` and the release archive do; without them the engine \
                          compiles the two, in the image that RINGWALL_RUST_IMAGE names";

/// Each processor is listed as `uname -m` names it and as an ELF header numbers it.
const PROCESSORS: [(&str, u16); 2] = [("x86_64", EM_X86_64), ("aarch64", EM_AARCH64)];

/// This is a program that is known to be a static Linux one.
pub(super) struct Program {
    name: &'static str,
    path: PathBuf,
    digest: String,
}

/// Finds the programs beside the runner's own.
pub(super) fn find() -> Result<Vec<Program>> {
    let runner = std::env::current_exe().and_then(fs::canonicalize);
    let runner = runner.context("cannot find the runner's own program")?;
    let program = |name| {
        let path = runner.with_file_name(name);
        let Ok(stamp) = Stamp::of(&path) else { bail!("{} is missing", path.display()) };
        let digest = match stamp.recall() {
            Some(digest) => digest,
            None => stamp.keep(digest([read_static(&path)?])),
        };
        Ok(Program { name, path, digest })
    };
    NAMES.into_iter().map(program).collect()
}

impl Program {
    pub(super) fn name(&self) -> &'static str {
        self.name
    }

    pub(super) fn digest(&self) -> &str {
        &self.digest
    }

    /// Fails if the program is built for another processor. If the engine's processor is not a
    /// known one, the check passes.
    pub(super) fn runs_on(&self, processor: &str) -> Result<()> {
        let machine = ElfBytes::<AnyEndian>::minimal_parse(&self.read()?)?.ehdr.e_machine;
        ensure!(
            PROCESSORS.iter().all(|&(name, number)| name != processor || number == machine),
            "{} is not built for the engine's processor, {processor}",
            self.path.display()
        );
        Ok(())
    }

    /// Reads the program, and fails unless it still has [`Program::digest`]. The image would
    /// otherwise get another image's name.
    pub(super) fn read(&self) -> Result<Vec<u8>> {
        let bytes = read_static(&self.path)?;
        ensure!(
            digest([&bytes]) == self.digest,
            "{} changed while its image was being built; run the command again",
            self.path.display()
        );
        Ok(bytes)
    }
}

fn read_static(path: &Path) -> Result<Vec<u8>> {
    let shown = path.display();
    let bytes = fs::read(path).with_context(|| format!("cannot read {shown}"))?;
    let Some(is_static) = is_static(&bytes) else { bail!("{shown} is not a Linux program") };
    ensure!(is_static, "{shown} is not statically linked, so it cannot run in every image");
    Ok(bytes)
}

/// Says whether an ELF program needs neither a loader nor a library.
fn is_static(program: &[u8]) -> Option<bool> {
    let elf = ElfBytes::<AnyEndian>::minimal_parse(program).ok()?;
    let has_loader = elf.segments()?.iter().any(|segment| segment.p_type == PT_INTERP);
    let has_library =
        elf.dynamic().ok()?.into_iter().flatten().any(|entry| entry.d_tag == DT_NEEDED);
    Some(!has_loader && !has_library)
}

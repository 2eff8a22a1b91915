//! This module reads policies and baselines so that they can be shown or compared. Reading one here
//! does not accept it.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use ringwall_policy::{MAX_FILE_BYTES, Policy};

use crate::error::Failure;
use crate::small_file;

/// The policy has this file name in a checkout, and wherever a copy of it is kept.
pub const POLICY_FILE: &str = "ringwall.toml";

/// No more than this is read of a policy, or of a file that a policy names.
pub const MAX_BYTES: u64 = MAX_FILE_BYTES as u64;

/// Reads a file that the user named, which may be a pipe.
pub fn read(path: &Path) -> Result<String> {
    text_of(path, File::open(path).and_then(|file| small_file::read_stream(file, MAX_BYTES)))
}

/// Reads a file that an agent may have written, or returns `None` if there is no such file.
pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    let is_there = path.symlink_metadata().is_ok();
    is_there.then(|| text_of(path, small_file::read(path, MAX_BYTES))).transpose()
}

fn text_of(path: &Path, read: io::Result<Vec<u8>>) -> Result<String> {
    let unreadable = || Failure::usage(format!("cannot read {}", path.display()));
    decode(path.display(), read.with_context(unreadable)?)
}

pub fn decode(name: impl Display, bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).with_context(|| {
        Failure::usage(format!("{name} is not UTF-8 text")).hint("save it as UTF-8")
    })
}

/// Parses a project's policy. A project with no policy file gets a policy that allows nothing.
pub fn parse(name: impl Display, text: Option<&str>) -> Result<Policy> {
    let policy = text.map(Policy::parse).transpose().map_err(|error| fault(name, &error))?;
    Ok(policy.unwrap_or_default())
}

pub fn fault(name: impl Display, error: &ringwall_policy::Error) -> Failure {
    Failure::usage(format!("{name}, line {}: {}", error.line, error.invalid.cause))
        .hint(&error.invalid.fix)
}

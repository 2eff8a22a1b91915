//! Defines what the containers of a Compose file tell each other, with no runner between them.
//!
//! Compose stops starting *all* services when one that another waits for fails. So a step that comes
//! before the agent always exits with 0, and leaves its [`Outcome`] for the agent's init to act on.

use std::io::{self, Read, Write};
use std::path::Path;
use std::{fs, process};

/// Each step's outcome is a file in this folder, under the name of the step's service.
pub const STEPS: &str = "/steps";

/// Each step that reads the checkout has it here.
pub const CHECKOUT: &str = "/checkout";

/// The names of the services that run copies have this in them.
pub const COPY: &str = "copy-";

/// The proxy reads a secret from the variable that has this before the secret's name.
pub const SECRET_PREFIX: &str = "RINGWALL_SECRET_";

/// A Compose file sets variables for the processes that enter by a plain `exec`. This one maps each of
/// those to the value that it replaced, or to null, as JSON.
pub const REPLACED: &str = "RINGWALL_REPLACED";

/// The agent's container exits with one of these codes if it does not start, so that
/// `docker compose ps --all` shows the cause.
pub mod exit {
    /// The Compose project belongs to another checkout. The step itself exits with this.
    pub const NAMESAKE: u8 = 120;
    pub const CHECKOUT: u8 = 121;
    pub const SETUP: u8 = 122;
    pub const COPY: u8 = 123;
    pub const PROOF: u8 = 125;
}

/// An outcome has a few lines for a person. More than this is cut off.
const MAX_BYTES: u64 = 16 << 10;

/// This is how a step ended.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// This is 0, or else the code with which the agent's container exits.
    pub code: u8,
    pub notes: String,
}

impl Outcome {
    /// Reads the outcome of `step`, if it has left one.
    pub fn read(step: &str) -> Option<Outcome> {
        let text = read_text(&Path::new(STEPS).join(step)).ok()?;
        let (code, notes) = text.split_once('\n')?;
        Some(Outcome { code: code.parse().ok()?, notes: notes.to_owned() })
    }

    pub fn write(&self, step: &str) -> io::Result<()> {
        replace(&Path::new(STEPS).join(step), &format!("{}\n{}", self.code, self.notes))
    }
}

/// Reads as much of a regular file as an outcome may hold.
pub fn read_text(path: &Path) -> io::Result<String> {
    if !path.symlink_metadata()?.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Replaces a file whole, whoever owns it, and never writes through a link.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let draft = path.with_added_extension(process::id().to_string());
    // A step that was killed may have left its draft.
    let _ = fs::remove_file(&draft);
    fs::File::create_new(&draft)?.write_all(text.as_bytes())?;
    fs::rename(draft, path)
}

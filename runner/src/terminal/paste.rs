//! This module reads a key that a person pastes at the terminal, without showing it.
//!
//! A paste may have several lines. All of them are read, so that none reaches the user's shell.

use std::io;

use anyhow::{Result, bail, ensure};
use regex_lite::Regex;
use ringwall_base::error::{Exit, Failure};
use ringwall_base::interrupts::Interrupt;
use ringwall_base::ui;
use ringwall_sandbox::secrets::login::{MAX_BYTES, is_cut};

use crate::terminal::{self, RawMode};

/// In raw mode Ctrl-C sends no signal, so this stands for the interrupt that it would have caused.
const CANCELLED: Interrupt = Interrupt { name: "Ctrl-C", exit: Exit(130) };

const CTRL_C: u8 = 0x03;
const CTRL_D: u8 = 0x04;
const BACKSPACE: u8 = 0x08;
const CTRL_U: u8 = 0x15;
const DELETE: u8 = 0x7f;

/// Shows `prompt`, and returns what is pasted up to Enter. The result is empty if nothing was
/// pasted.
pub fn read(prompt: &str) -> Result<String> {
    // Raw mode starts first, so that nothing is echoed once the prompt shows.
    let _raw = RawMode::enter()?;
    ui::note(prompt);
    let mut text = read_lines()?;
    while is_cut(&text) {
        ui::note("That is only its first part. Paste the rest, or press Enter to give up.");
        match read_lines()? {
            rest if rest.is_empty() => break,
            rest => text.push_str(&rest),
        }
    }
    Ok(text)
}

fn read_lines() -> Result<String> {
    let mut typed = Vec::new();
    while !matches!(typed.last(), Some(b'\r' | b'\n')) || terminal::input_comes_soon()? {
        let mut byte = [0];
        // The descriptor is read directly, because `poll` would not see what is in the buffer of
        // std's stdin.
        let length = rustix::io::retry_on_intr(|| rustix::io::read(io::stdin(), &mut byte))?;
        match byte[..length] {
            [CTRL_C | CTRL_D] | [] => bail!(Failure::interrupted(CANCELLED)),
            [BACKSPACE | DELETE] => drop(typed.pop()),
            [CTRL_U] => typed.clear(),
            _ => typed.extend(byte),
        }
        ensure!(typed.len() as u64 <= MAX_BYTES, Failure::usage("that is too long for a key"));
    }
    // A harness may have left the terminal marking pastes, or reporting that its window has focus.
    let sequences = Regex::new(r"\x1b\[[0-9;?]*[@-~]")?;
    Ok(sequences.replace_all(&String::from_utf8_lossy(&typed), "").trim().to_owned())
}

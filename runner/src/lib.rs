//! This crate is the `ringwall` command: the command line, Compose files, the portal and reports.
//! It runs on the user's machine, outside every sandbox.

#![expect(unreachable_pub, reason = "a module's `pub` items are its interface to the others")]

mod apply;
pub mod cli;
mod compose;
mod doctor;
pub mod engine;
mod export;
mod inbox;
mod init;
mod learn;
mod mounts;
mod moved;
mod page;
mod portal;
mod report;
mod session;
mod ssh;
mod terminal;

//! What a sandbox is: the policy that it follows, its secrets, its start and end, and its audit log.

#![expect(unreachable_pub, reason = "a module's `pub` items are its interface to the others")]

pub mod accept;
pub mod audit;
pub mod baseline;
pub mod compose_files;
pub mod engine;
pub mod image;
pub mod portal_port;
pub mod sandbox;
pub mod secrets;

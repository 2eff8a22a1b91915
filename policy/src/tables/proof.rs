//! This module defines `[proof]`.

use ringwall_rules::{HostName, Pattern};

use crate::error::Error;
use crate::keys::shapes::text;
use crate::keys::{Choice, List, Plain, read_empty_table, table};
use crate::reader::Value;

table! {
    /// These settings say what each start must show.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Proof;
    ProofKeys for "proof";

    key blocked: Vec<HostName> {
        about: "Names that the live proxy must refuse.",
        form: List(Plain(text, read_blocked)),
        examples: [["pastebin.com"]],
    }
    key hosts as hosts_warn: bool {
        about: "What happens when an allowed host does not answer.",
        form: Choice(&[("fail", false), ("warn", true)]),
        default: "fail",
    }
}

impl Default for Proof {
    fn default() -> Self {
        read_empty_table(Self::read)
    }
}

fn read_blocked(value: Value) -> Result<HostName, Error> {
    match value.parse()? {
        Pattern::Exact(name) => Ok(name),
        Pattern::Below(name) => {
            let fix = format!("write \"www.{name}\"");
            Err(value.error("the proof tries names, not wildcards", fix))
        }
    }
}

//! This module defines `[[gate]]`, and its short form `[gates]`.

use std::time::Duration;

use crate::error::Error;
use crate::keys::forms::{DURATION, LINE, plain_name, read_script};
use crate::keys::shapes::{list_of, table_of, text};
use crate::keys::{Declared, Keys, Plain, Referring, table};
use crate::reader::Value;

table! {
    /// A gate is a command that must pass on a clean checkout.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Gate;
    GateKeys for "gate", about: "One gate.";

    key name: String {
        about: "Its name in records.",
        form: LINE,
        required: true,
        examples: ["unit"],
    }
    key run: String {
        about: "A shell command, whose exit code is the verdict.",
        form: Plain(text, read_run),
        required: true,
        examples: ["npm test"],
    }
    key owner: Option<String> {
        about: "The role that a failure goes back to.",
        form: Referring(text, read_owner),
        examples: ["tester"],
    }
    key time: Option<Duration> {
        about: "Its time limit.",
        form: DURATION,
        examples: ["15m"],
    }
}

pub(super) const GATES: Referring<Vec<Gate>> = Referring(|| list_of(GateKeys::shape()), read_gates);

pub(super) const SHORT_GATES: Plain<Vec<Gate>> =
    Plain(|| table_of(text(), text()), read_short_gates);

fn read_run(value: Value) -> Result<String, Error> {
    read_script(value, "a shell command", "\"npm test\"")
}

fn read_short_gates(table: Value) -> Result<Vec<Gate>, Error> {
    let read = |line: Value| {
        if line.key.trim().is_empty() || line.key.contains(char::is_control) {
            return Err(line.error("a gate's name must be one line of text", "rename it"));
        }
        Ok(Gate { name: line.key.to_owned(), run: read_run(line)?, owner: None, time: None })
    };
    table.pairs()?.into_iter().map(read).collect()
}

fn read_gates(list: Value, declared: &Declared) -> Result<Vec<Gate>, Error> {
    let mut gates = Vec::<Gate>::new();
    for value in list.list()? {
        let name = GateKeys::open(value, declared)?.name().read()?;
        if gates.iter().any(|gate| gate.name == name) {
            return Err(value.error(format!("two gates are called {name:?}"), "rename one"));
        }
        gates.push(Gate::read(value, declared)?);
    }
    Ok(gates)
}

fn read_owner(value: Value, declared: &Declared) -> Result<String, Error> {
    let owner = plain_name(value, &value.line()?)?;
    if declared.roles_with_writes.contains(&owner) || matches!(&*owner, "implementer" | "tester") {
        return Ok(owner);
    }
    Err(value.expected("the implementer, the tester or a role with `writes`", "\"tester\""))
}

#[cfg(test)]
mod tests {
    use crate::Policy;

    #[test]
    fn short_gates_keep_their_order_and_one_that_is_written_out_takes_its_names_place() {
        let text = "version = 1\n[gates]\nz = 'z'\nb = 'short'\na = 'a'\n[[gate]]\nname = 'b'\nrun = 'long'";
        let policy = Policy::parse(text).unwrap();
        assert_eq!(
            Vec::from_iter(policy.work.gates.iter().map(|gate| &gate.run)),
            ["z", "a", "long"]
        );
    }
}

//! Makes a seccomp profile for the engine, which holds for every process of a container.
//!
//! It allows what Docker's default profile allows a container with no capability, less what init's own
//! filter refuses. Under Compose, that serves the processes that enter without init. On rootless Docker,
//! init needs one call that the default lacks, and Docker has no way to add one call to it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

const ALLOWED: &str = include_str!("allowed_calls.txt");

/// These values are the same on x86-64 and on Arm.
const CLONE_NEWUSER: u64 = 0x1000_0000;
const EVERY_NAMESPACE: u64 = 0x7e02_0000;
const ENOSYS: u32 = 38;

/// A socket may be of the families Unix, IPv4, IPv6 and netlink.
const SOCKET_FAMILIES: [u64; 4] = [1, 2, 10, 16];

/// A program may ask for its personality, or take one that only changes what `uname` says.
const PERSONALITIES: [u64; 5] = [0, 8, 0x2_0000, 0x2_0008, 0xffff_ffff];

/// These are TIOCSTI and TIOCLINUX, which type into the terminal.
const TYPING_REQUESTS: [u32; 2] = [0x5412, 0x541c];

/// Gives the profile, with one rule on each line. If `leaves_root`, init may make a user namespace, and
/// its own filter then refuses that call again.
pub fn profile(leaves_root: bool) -> String {
    let lines = ALLOWED.lines().filter(|line| !line.starts_with('#'));
    let names: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    let mut rules = vec![
        json!({ "names": names, "action": "SCMP_ACT_ALLOW" }),
        allow_if(
            "clone",
            json!({ "op": "SCMP_CMP_MASKED_EQ", "value": EVERY_NAMESPACE, "valueTwo": 0 }),
        ),
        // On this error, the C library uses `clone`, whose flags a filter can read.
        json!({ "names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": ENOSYS }),
    ];
    let namespaces = if leaves_root { &[CLONE_NEWUSER][..] } else { &[] };
    for (call, values) in [
        ("socket", &SOCKET_FAMILIES[..]),
        ("socketpair", &SOCKET_FAMILIES),
        ("personality", &PERSONALITIES),
        ("unshare", namespaces),
    ] {
        let equals = |value| allow_if(call, json!({ "op": "SCMP_CMP_EQ", "value": value }));
        rules.extend(values.iter().map(equals));
    }
    for (mask, value) in all_but(&TYPING_REQUESTS) {
        let test =
            json!({ "index": 1, "op": "SCMP_CMP_MASKED_EQ", "value": mask, "valueTwo": value });
        rules.push(json!({ "names": ["ioctl"], "action": "SCMP_ACT_ALLOW", "args": [test] }));
    }
    let rules = rules.iter().map(Value::to_string).collect::<Vec<_>>().join(",\n");
    format!("{{\"defaultAction\":\"SCMP_ACT_ERRNO\",\"syscalls\":[\n{rules}\n]}}\n")
}

/// Lists masks, each with the value under it, that together match every number but `refused`. A profile's
/// "not equal" would not do: it compares 64 bits, of which the kernel ignores the upper half.
fn all_but(refused: &[u32]) -> BTreeSet<(u32, u32)> {
    let mut matches = BTreeSet::new();
    for bit in 0..u32::BITS {
        let mask = u32::MAX << bit;
        let siblings = refused.iter().map(|number| (number ^ 1 << bit) & mask);
        let free =
            siblings.filter(|&sibling| refused.iter().all(|number| number & mask != sibling));
        matches.extend(free.map(|sibling| (mask, sibling)));
    }
    matches
}

/// Allows a call whose first argument passes `test`.
fn allow_if(call: &str, mut test: Value) -> Value {
    test["index"] = 0.into();
    json!({ "names": [call], "action": "SCMP_ACT_ALLOW", "args": [test] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_request_is_allowed_but_those_that_type() {
        let matches = all_but(&TYPING_REQUESTS);
        let far = (0..u32::BITS).map(|bit| 0x5412 ^ 1 << bit);
        for request in (0..0x1_0000).chain(far) {
            let is_allowed = matches.iter().any(|&(mask, value)| request & mask == value);
            assert_eq!(is_allowed, !TYPING_REQUESTS.contains(&request), "{request:#x}");
        }
    }
}

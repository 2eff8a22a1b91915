//! Makes the seccomp profile of an agent's container on rootless Docker.
//!
//! Docker's default profile lets no container make a user namespace, and its API has no way to add one
//! call to that profile. So this one allows what the default allows a container with no capability,
//! and that one call. Init then adds its own filter, which refuses the call again.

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

pub fn profile() -> String {
    let lines = ALLOWED.lines().filter(|line| !line.starts_with('#'));
    let names: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    let mut rules = vec![
        json!({ "names": names, "action": "SCMP_ACT_ALLOW" }),
        allow_if("unshare", json!({ "op": "SCMP_CMP_EQ", "value": CLONE_NEWUSER })),
        allow_if(
            "clone",
            json!({ "op": "SCMP_CMP_MASKED_EQ", "value": EVERY_NAMESPACE, "valueTwo": 0 }),
        ),
        // On this error, the C library uses `clone`, whose flags a filter can read.
        json!({ "names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": ENOSYS }),
    ];
    for (call, values) in [("socket", &SOCKET_FAMILIES[..]), ("personality", &PERSONALITIES)] {
        let equals = |value| allow_if(call, json!({ "op": "SCMP_CMP_EQ", "value": value }));
        rules.extend(values.iter().map(equals));
    }
    json!({ "defaultAction": "SCMP_ACT_ERRNO", "syscalls": rules }).to_string()
}

/// Allows a call whose first argument passes `test`.
fn allow_if(call: &str, mut test: Value) -> Value {
    test["index"] = 0.into();
    json!({ "names": [call], "action": "SCMP_ACT_ALLOW", "args": [test] })
}

//! States what must hold for any bytes from the cell or in a policy file. Each function panics if
//! its claim does not hold. The fuzz targets call these functions, and the tests replay the
//! fuzzer's seeds and findings.

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use hickory_proto::op::{Message, ResponseCode};
use hyper::{Version, header};
use percent_encoding::percent_decode_str;
use ringwall_policy::diff::Diff;
use ringwall_policy::{Decision, HostName, Policy, Question, Target};
use rustls::server::Acceptor;

pub use crate::models::invariants::{call, reply};
use crate::secrets::invariants::read_request;
pub use crate::secrets::invariants::{answer, secrets, stream};
use crate::wire::dns::Asked;
use crate::wire::head::{self, RequestScope};
use crate::wire::hello::HelloReader;
use crate::wire::push::{CommandsEnd, Push};

/// A server that looks for commands in any packet before the first flush finds the refs that were
/// read, and no others.
pub fn push(body: &[u8]) {
    let Some(push) = Push::read(body) else { return };
    assert!(CommandsEnd::default().is_in(body));
    let mut found = Vec::new();
    let mut rest = body;
    let length = |rest: &[u8]| usize::from_str_radix(&String::from_utf8_lossy(&rest[..4]), 16);
    while let length @ 1.. = length(rest).expect("a length") {
        let command = rest[4..length].split(|&byte| byte == 0).next().unwrap_or_default();
        let words = command.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        found.extend(words.skip(2).map(String::from_utf8_lossy));
        rest = &rest[length..];
    }
    assert_eq!(found, Vec::from_iter(push.refs.iter().map(|pushed| &*pushed.name)));
}

/// A hello is read the same in one segment as in two, and a TLS server that accepts it reads the
/// same name.
pub fn hello(wire: &[u8]) {
    let whole = HelloReader::default().read(wire);
    let mut reader = HelloReader::default();
    match reader.read(&wire[..wire.len() / 2]) {
        Ok(None) => assert_eq!(reader.read(wire), whole),
        early => assert_eq!(early, whole),
    }
    let Ok(Some(hello)) = whole else { return };
    let mut server = Acceptor::default();
    let mut rest = wire;
    while let Ok(1..) = server.read_tls(&mut rest) {
        match server.accept() {
            Ok(None) => {}
            Ok(Some(accepted)) => {
                let theirs = accepted
                    .client_hello()
                    .server_name()
                    .map(|name| name.trim_end_matches('.').to_owned());
                return assert_eq!(theirs, Some(hello.name.to_string()));
            }
            Err(_) => return,
        }
    }
}

/// A name is judged with the labels that were sent. A reply parses, fits in a datagram, and has an
/// address only for a name that was allowed.
pub fn dns(bytes: &[u8]) {
    let mut is_allowed = false;
    let asked = Asked::read(bytes);
    let found = asked.name().ok_or(ResponseCode::FormErr).and_then(|asked| {
        let name = HostName::from_labels(asked.iter()).map_err(|_| ResponseCode::NXDomain)?;
        assert!(name.as_str().split('.').map(str::as_bytes).eq(asked.to_lowercase().iter()));
        is_allowed = true;
        Ok(Ipv4Addr::new(198, 18, 0, 3))
    });
    let reply = asked.reply_with_address(found);
    let Some(reply) = reply else { return };
    assert!(reply.len() <= 512 && reply[..2] == bytes[..2]);
    assert!(
        Message::from_vec(&reply).expect("a reply parses").answers.len() <= usize::from(is_allowed)
    );
}

/// A request on an inspected connection leaves only for that connection's host.
pub fn http(bytes: &[u8]) {
    let Some((mut head, _)) = read_request(bytes) else { return };
    let target: Target = "a.test".parse().expect("a target");
    let scope = RequestScope::Inspected(target.clone());
    let Ok(authority) = head::authority(&scope, &head) else { return };
    if head::target(&scope, &head, &authority).and_then(|_| head::check(&head)).is_err() {
        return;
    }
    head::remove_hop_headers(&mut head.headers);
    head::rewrite_for_origin(&mut head, &authority, Version::HTTP_11)
        .expect("a judged request can be written");

    let [host] = head.headers.get_all(header::HOST).iter().collect::<Vec<_>>()[..] else {
        panic!("not one Host")
    };
    let name = host.as_bytes().split(|&byte| byte == b':').next().unwrap_or_default();
    assert!(HostName::from_wire(name) == Ok(target.host) && head.uri.authority().is_none());
}

/// A path that is allowed below `/a/b/` stays there, even for a server that decodes twice, takes
/// backslashes for slashes, cuts segments at semicolons and drops the spaces that end them.
pub fn path(bytes: &[u8]) {
    static RULE: LazyLock<(Policy, Target)> = LazyLock::new(|| {
        let policy = Policy::parse(
            "version = 1\n[[network.rule]]\nhost = 'a.test'\nrequests = ['GET /a/b/**']",
        );
        (policy.expect("a policy"), "a.test".parse().expect("a target"))
    });
    let Ok(path) = str::from_utf8(bytes) else { return };
    let Decision::Allow(_) =
        RULE.0.decide(Question::Request { target: &RULE.1, method: "GET", path })
    else {
        return;
    };
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let decoded = decode(&decode(path.split(['?', '#']).next().unwrap_or_default()));
    let mut reached = Vec::new();
    for segment in decoded.split(['/', '\\']) {
        match segment.split([';', '\0']).next().unwrap_or_default().trim_end_matches(' ') {
            "" | "." => {}
            ".." => drop(reached.pop()),
            name => reached.push(name),
        }
    }
    assert!(reached.starts_with(&["a", "b"]), "{path:?} reaches {reached:?}");
}

/// A file gives either an error that points at one of its lines, or a policy that its snapshot does
/// not widen.
pub fn policy(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    match Policy::parse(text) {
        Err(error) => assert!((1..=text.split('\n').count()).contains(&error.line), "{error}"),
        Ok(policy) => {
            let snapshot =
                ringwall_policy::snapshot(Some(text)).expect("a valid file has a snapshot");
            let accepted = Policy::parse_snapshot(&snapshot).expect("a snapshot is valid");
            assert!(
                accepted.network == policy.network && !Diff::between(&policy, &accepted).widens()
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// Real clients sent these hellos.
    const RECORDED: [&[u8]; 5] = [
        include_bytes!("wire/hello/recorded/openssl.bin"),
        include_bytes!("wire/hello/recorded/rustls-pq.bin"),
        include_bytes!("wire/hello/recorded/node.bin"),
        include_bytes!("wire/hello/recorded/java.bin"),
        include_bytes!("wire/hello/recorded/chromium.bin"),
    ];

    #[test]
    fn they_hold_for_each_seed_and_finding_of_the_fuzzer_and_each_of_its_prefixes() {
        let folders = [
            ("src/wire/hello/recorded", super::hello as fn(&[u8])),
            ("fuzz/seeds/dns", super::dns),
            ("fuzz/seeds/http", super::http),
            ("fuzz/seeds/path", super::path),
            ("fuzz/seeds/policy", super::policy),
            ("fuzz/seeds/secrets", super::secrets),
            ("fuzz/seeds/answer", super::answer),
            ("fuzz/seeds/stream", super::stream),
            ("fuzz/seeds/call", super::call),
            ("fuzz/seeds/reply", super::reply),
            ("fuzz/seeds/push", super::push),
        ];
        for (folder, check) in folders {
            for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap() {
                let bytes = fs::read(file.unwrap().path()).unwrap();
                (0..=bytes.len()).for_each(|length| check(&bytes[..length]));
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_damaged_hello_never_panics_and_never_gives_a_tls_server_another_name(
            which in 0..RECORDED.len(),
            changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![0..4u8, any::<u8>()]), 1..4),
        ) {
            let mut wire = RECORDED[which].to_vec();
            for (at, byte) in changes {
                *at.get_mut(&mut wire) = byte;
            }
            super::hello(&wire);
        }
    }
}

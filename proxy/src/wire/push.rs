//! Reads the commands at the start of a git push, and writes the report that refuses them.
//!
//! Git's `gitprotocol-pack` and `gitprotocol-common` describe both.

use hyper::Method;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use ringwall_policy::is_ref_name;
use ringwall_protocol::audit::PushedRef;

pub(crate) const REPORT_TYPE: &str = "application/x-git-receive-pack-result";

/// A push's commands may have half this many bytes, which is room for some 8,000 refs. The other
/// half is for what arrives together with them.
pub(crate) const MAX_COMMAND_BYTES: usize = 2 << 20;

/// A packet's length has four digits, and counts those too.
const LENGTH_BYTES: usize = 4;

/// No file system has a longer path, and a line of the report must fit in one packet.
const MAX_REF_BYTES: usize = 4096;

/// A band's packet carries this much under either of git's side bands.
const BAND_BYTES: usize = 990;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Push {
    pub(crate) refs: Vec<PushedRef>,
    capabilities: Vec<String>,
}

/// This finds the end of the commands in a body as that grows, and looks at each packet once.
#[derive(Default)]
pub(crate) struct CommandsEnd(usize);

pub(crate) fn is_push(head: &Parts) -> bool {
    head.method == Method::POST
        && head.uri.query().is_none()
        && percent_decode_str(head.uri.path()).decode_utf8_lossy().ends_with("/git-receive-pack")
}

impl CommandsEnd {
    /// Says whether `body` has all of the commands, or can be seen to have none.
    pub(crate) fn is_in(&mut self, body: &[u8]) -> bool {
        while let Some(digits) = body.get(self.0..self.0 + LENGTH_BYTES) {
            match length(digits) {
                Some(length) if length > LENGTH_BYTES => self.0 += length,
                _ => return true,
            }
        }
        false
    }
}

impl Push {
    /// Reads only commands that every server reads alike, and so no signed push.
    pub(crate) fn read(mut body: &[u8]) -> Option<Self> {
        let mut push = Self::default();
        loop {
            let length = length(body.get(..LENGTH_BYTES)?)?;
            if length == 0 {
                return Some(push);
            }
            let line = str::from_utf8(body.get(LENGTH_BYTES..length)?).ok()?;
            push.read_line(line.strip_suffix('\n').unwrap_or(line))?;
            body = &body[length..];
        }
    }

    fn read_line(&mut self, mut line: &str) -> Option<()> {
        let is_id = |id: &str| {
            matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit())
        };
        if line.strip_prefix("shallow ").is_some_and(is_id) {
            return Some(());
        }
        if let Some((command, capabilities)) =
            line.split_once('\0').filter(|_| self.refs.is_empty())
        {
            self.capabilities = capabilities.split_whitespace().map(str::to_owned).collect();
            line = command;
        }
        let [old, new, name] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let is_name = name.starts_with("refs/") && name.len() <= MAX_REF_BYTES && is_ref_name(name);
        (is_id(old) && is_id(new) && is_name).then(|| {
            self.refs.push(PushedRef { name: name.into(), old: old.into(), new: new.into() });
        })
    }

    /// Forges take options that merge the branch, or that make the repository public.
    pub(crate) fn has_options(&self) -> bool {
        self.capabilities.iter().any(|capability| capability.contains("push-options"))
    }

    /// Writes the report in which git finds why each ref was refused, if the client asked for one.
    pub(crate) fn report(&self, reason: impl Fn(&PushedRef) -> String) -> Option<Vec<u8>> {
        let asks = |start| self.capabilities.iter().any(|own| own.starts_with(start));
        let lines =
            self.refs.iter().map(|pushed| format!("ng {} {}\n", pushed.name, reason(pushed)));
        let lines = ["unpack ok\n".to_owned()].into_iter().chain(lines);
        let mut report = packets(lines.map(String::into_bytes));
        if asks("side-band") {
            report = packets(report.chunks(BAND_BYTES).map(|part| [b"\x01", part].concat()));
        }
        asks("report-status").then_some(report)
    }
}

fn length(digits: &[u8]) -> Option<usize> {
    digits
        .iter()
        .try_fold(0, |length, &digit| Some(length * 16 + char::from(digit).to_digit(16)? as usize))
}

fn packets(payloads: impl Iterator<Item = Vec<u8>>) -> Vec<u8> {
    let framed = |payload: Vec<u8>| {
        [format!("{:04x}", payload.len() + LENGTH_BYTES).into_bytes(), payload].concat()
    };
    payloads.flat_map(framed).chain(*b"0000").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(lines: &[&str]) -> Vec<u8> {
        let ids = format!("{} {}", "0".repeat(40), "a".repeat(40));
        packets(lines.iter().map(|line| line.replace("IDS", &ids).into_bytes()))
    }

    #[test]
    fn the_commands_are_read_however_the_body_arrives() {
        let shallow = format!("shallow {}", "b".repeat(40));
        let commands = body(&[&shallow, "IDS refs/heads/a\0 report-status", "IDS refs/tags/b\n"]);
        let mut end = CommandsEnd::default();
        let whole = [&commands[..], b"PACK"].concat();
        assert_eq!(
            (0..whole.len()).find(|&length| end.is_in(&whole[..length])),
            Some(commands.len())
        );
        let names = Push::read(&whole).unwrap().refs.into_iter().map(|pushed| pushed.name);
        assert_eq!(Vec::from_iter(names), ["refs/heads/a", "refs/tags/b"]);
        assert_eq!(Push::read(b"0000"), Some(Push::default()));
    }

    #[test]
    fn commands_that_a_server_could_read_otherwise_are_not_read() {
        for line in [
            "IDS refs/heads/agent/../main",
            "IDS refs/heads/agent/a refs/heads/main",
            "IDS refs/heads/agent/a\nIDS refs/heads/main",
            "IDS refs/heads/agent/a\0 push-options",
            "IDS HEAD",
            "push-cert",
        ] {
            assert_eq!(Push::read(&body(&["IDS refs/heads/agent/first", line])), None, "{line}");
        }
        for start in [&b"0001"[..], b"0004", b"+000", b"\x1f\x8b\x08\x00", b"00ff"] {
            assert_eq!(Push::read(start), None);
        }
    }
}

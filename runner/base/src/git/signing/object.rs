//! This module parses a commit, as `git cat-file commit` prints it. An agent may have written it.

use anyhow::{Context, Result};

use crate::git::Commit;

/// No registered name of a character set is longer than this (RFC 2978).
const ENCODING_CHARS: usize = 40;

pub(super) struct CommitObject<'a> {
    pub(super) tree: &'a str,
    pub(super) parents: Vec<Commit>,
    /// This is the author, as `Name <email>`.
    pub(super) author: &'a [u8],
    /// This is the author's date, as `SECONDS +ZONE`.
    pub(super) date: &'a str,
    /// This says only that there is a signature, and not that it is good.
    pub(super) is_signed: bool,
    pub(super) message: &'a [u8],
    declared_encoding: Option<&'a str>,
}

impl CommitObject<'_> {
    pub(super) fn parse(bytes: &[u8]) -> Result<CommitObject<'_>> {
        let end = bytes.windows(2).position(|pair| pair == b"\n\n");
        let (head, message) =
            end.map_or((bytes, &[][..]), |end| (&bytes[..end], &bytes[end + 2..]));
        let lines: Vec<_> = head.split(|&byte| byte == b'\n').collect();
        let header = |name: &str| lines.iter().find_map(|line| line.strip_prefix(name.as_bytes()));

        let tree = str::from_utf8(header("tree ").context("a commit has no tree")?)?;
        // Git takes only the lines that directly follow the tree for parents.
        let parents = lines.iter().skip(1).map_while(|line| line.strip_prefix(b"parent "));
        let parents = parents.map(|id| Ok(str::from_utf8(id)?.parse()?)).collect::<Result<_>>()?;
        let line = header("author ").context("a commit has no author")?;
        let email_end = line.iter().rposition(|&byte| byte == b'>');
        let (author, date) = line.split_at(email_end.context("an author has no email")? + 1);
        Ok(CommitObject {
            tree,
            parents,
            author,
            date: str::from_utf8(date)?.trim(),
            is_signed: header("gpgsig").is_some(),
            message,
            declared_encoding: header("encoding ").and_then(|name| str::from_utf8(name).ok()),
        })
    }

    /// Returns the encoding under which git stores the message as it is.
    pub(super) fn encoding(&self) -> &str {
        let is_other = |name: &&str| {
            (1..=ENCODING_CHARS).contains(&name.len())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
                && !["utf-8", "utf8"].iter().any(|own| name.eq_ignore_ascii_case(own))
        };
        match self.declared_encoding.filter(is_other) {
            Some(name) => name,
            None if is_utf8_to_git(self.message) => "UTF-8",
            // Git would convert such a message from Latin-1 after signing it, which spoils the
            // signature.
            None => "ISO-8859-1",
        }
    }
}

/// Says whether git takes `bytes` for UTF-8. Unlike Rust, it refuses Unicode's noncharacters.
fn is_utf8_to_git(bytes: &[u8]) -> bool {
    let is_noncharacter = |code: u32| code & 0xfffe == 0xfffe || (0xfdd0..=0xfdef).contains(&code);
    str::from_utf8(bytes).is_ok_and(|text| !text.chars().map(u32::from).any(is_noncharacter))
}

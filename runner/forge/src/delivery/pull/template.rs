//! A pull request's description ends in the repository's template. People fill that part in, so it
//! is written only once.

use anyhow::Result;
use ringwall_base::excerpt::clip;
use ringwall_base::git::{Commit, FileMode, Repository};

use crate::forge::{Forge, Pull, without_mark};

/// This line comes between Ringwall's part and the template.
const DIVIDER: &str = "<!-- ringwall: the text above is rewritten after each push -->";

/// The forges look for a template at these paths, in any case.
const PATHS: [&str; 8] = [
    ".gitlab/merge_request_templates/default.md",
    ".forgejo/pull_request_template.md",
    ".gitea/pull_request_template.md",
    ".github/pull_request_template.md",
    "pull_request_template.md",
    "docs/pull_request_template.md",
    ".github/pull_request_template.txt",
    ".github/pull_request_template",
];

/// Both parts together must fit in the 60,000 bytes of one post.
const MAX_TEMPLATE_BYTES: usize = 20_000;
const MAX_BYTES: usize = 59_000;

/// In a description, GitLab runs each of these as a command of the token's owner.
const FORBIDDEN: [&str; 2] = ["/merge", "/approve"];

/// Returns the repository's template, as the reference branch at `base` has it.
pub(super) fn of(forge: &Forge, repository: &Repository, base: &Commit) -> Result<Option<String>> {
    let text = match &forge.about.template {
        Some(text) => Some(text.clone()),
        None => in_commit(repository, base)?,
    };
    Ok(text.map(|text| cleaned(&text)).filter(|text| !text.is_empty()))
}

/// Returns what a pull request has in the template's place, with all that people wrote there.
pub(super) fn filled_in(pull: &Pull) -> Option<String> {
    let mut rest = without_mark(&pull.body).lines().skip_while(|line| *line != DIVIDER);
    rest.next()?;
    Some(rest.collect::<Vec<_>>().join("\n").trim_matches('\n').to_owned())
}

pub(super) fn joined(own: String, template: Option<String>) -> String {
    let Some(template) = template else { return own };
    let own = clip(&own, MAX_BYTES.saturating_sub(template.len()));
    format!("{own}\n\n{DIVIDER}\n\n{template}")
}

fn in_commit(repository: &Repository, base: &Commit) -> Result<Option<String>> {
    let mut files = repository.files(base)?;
    files.retain(|file| file.mode == FileMode::File);
    let at =
        |path: &&str| files.iter().find(|file| file.path.as_os_str().eq_ignore_ascii_case(path));
    let Some(file) = PATHS.iter().find_map(at) else { return Ok(None) };
    let bytes = repository.read(base, &file.path.to_string_lossy())?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

fn cleaned(text: &str) -> String {
    let is_allowed = |line: &&str| {
        let first = line.split_whitespace().next().unwrap_or_default();
        !FORBIDDEN.iter().any(|command| first.eq_ignore_ascii_case(command))
    };
    let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().filter(is_allowed).collect();
    let text = lines.join("\n");
    // Gitea reads a template's name from its front matter, and does not show that.
    let matter = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
    let matter = matter.filter(|(keys, _)| keys.lines().any(|line| line.starts_with("name:")));
    clip(matter.map_or(&*text, |(_, rest)| rest).trim(), MAX_TEMPLATE_BYTES)
}

#[cfg(test)]
mod tests {
    use super::cleaned;

    #[test]
    fn a_template_keeps_its_text_however_it_was_saved_and_cannot_merge() {
        let clean = "## Why\n\n- [ ] Tests\n/label ~bug";
        for saved in [
            format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n")),
            format!("---\nname: Change\nabout: x\n---\n{clean}"),
            format!("{clean}\n/Merge\n/approve \n"),
        ] {
            assert_eq!(cleaned(&saved), clean);
        }
        assert_eq!(cleaned("---\nRuled\n---\nText"), "---\nRuled\n---\nText");
    }
}

//! This module reads and edits a unit's `record.md`. An edit changes only what it must, and keeps
//! every other byte.

use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use ringwall_base::version;
use serde::{Deserialize, Serialize};

/// A record that has no `format` in its front matter has this version.
const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum UnitKind {
    Feature,
    Bug,
    Task,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum UnitStatus {
    Draft,
    Approved,
    InProgress,
    Implemented,
    Cancelled,
}

/// This says who an entry of the record's log speaks for.
#[derive(Clone, Copy, Debug)]
pub enum LogAuthor<'a> {
    Human,
    /// The entry says what Ringwall itself saw or did.
    Runner,
    /// The entry is an agent's. `model` has the form `provider/model`.
    Agent {
        harness: &'a str,
        model: &'a str,
        role: &'a str,
    },
}

#[derive(Clone, Debug)]
pub struct UnitRecord {
    text: String,
    kind: UnitKind,
    status: UnitStatus,
}

/// One line: where it starts, and its text without the line end.
type Line<'a> = (usize, &'a str);

impl UnitRecord {
    pub fn parse(text: &str) -> Result<UnitRecord> {
        let front = front_matter(text)?;
        // People also write other things under `format`. Only a number is taken as the record's
        // version.
        let format = field(&front, "format").ok().flatten().and_then(|it| text[it].parse().ok());
        version::check("it", format.unwrap_or(0), FORMAT)?;
        let word = |span: Range<usize>| text[span].to_lowercase().replace([' ', '_'], "-");
        let kind = field(&front, "kind")?.or(field(&front, "type")?);
        let kind = match word(kind.context("it has no `kind`; add `kind: feature`")?).as_str() {
            "feature" => UnitKind::Feature,
            "bug" | "bugfix" => UnitKind::Bug,
            "task" => UnitKind::Task,
            other => bail!("its kind is {other:?}; write feature, bug or task"),
        };
        let status = field(&front, "status")?.context("it has no `status`; add `status: draft`")?;
        let status = match word(status).as_str() {
            "draft" => UnitStatus::Draft,
            "approved" | "planned" => UnitStatus::Approved,
            "in-progress" => UnitStatus::InProgress,
            "implemented" => UnitStatus::Implemented,
            "cancelled" | "canceled" => UnitStatus::Cancelled,
            other => bail!(
                "its status is {other:?}; write draft, approved, in-progress, implemented or cancelled"
            ),
        };
        Ok(UnitRecord { text: text.to_owned(), kind, status })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn kind(&self) -> UnitKind {
        self.kind
    }

    pub fn status(&self) -> UnitStatus {
        self.status
    }

    pub fn title(&self) -> Option<&str> {
        self.headings().into_iter().find(|heading| heading.level == 1).map(|heading| heading.name)
    }

    /// Returns the value of a front matter key that is written on one line, such as `supersedes`.
    pub fn field(&self, key: &str) -> Option<&str> {
        Some(&self.text[field(&front_matter(&self.text).ok()?, key).ok()??])
    }

    pub fn set_status(&mut self, status: UnitStatus) -> Result<()> {
        let span = field(&front_matter(&self.text)?, "status")?.context("it has no `status`")?;
        self.text.replace_range(span, &status.to_string());
        self.status = status;
        Ok(())
    }

    /// Adds an entry at the end of the log. The text is escaped so that it cannot pass for another
    /// entry or a heading.
    pub fn append(&mut self, time: Timestamp, author: LogAuthor, text: &str) {
        let end = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let entry = format!("{} {author} {}", time.strftime("%Y-%m-%dT%H:%M:%SZ"), text.trim());
        let lines = entry.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
        let lines: Vec<_> = lines.map(inert).collect();
        let entry = format!("- {}", lines.join(&format!("{end}  ")));

        let headings = self.headings();
        let named = |name| headings.iter().position(|h| h.level > 1 && h.is_named(name));
        let (next, title) = match named("log") {
            Some(log) => {
                let after = headings[log + 1..].iter().find(|h| h.level <= headings[log].level);
                (after, String::new())
            }
            None => (named("amendments").map(|at| &headings[at]), format!("## Log{end}{end}")),
        };
        let before = &self.text[..next.map_or(self.text.len(), |heading| heading.start)];
        let last = lines_of(before).filter(|(_, line)| !line.trim().is_empty()).last();
        let (start, last) = last.unwrap_or_default();
        let continues_list = title.is_empty() && last.starts_with(['-', '*', ' ', '\t']);
        let gap = if continues_list { "" } else { end };
        let at = start + last.len();
        let close = if at == self.text.len() { end } else { "" };
        self.text.insert_str(at, &format!("{end}{gap}{title}{entry}{close}"));
    }

    fn headings(&self) -> Vec<Heading<'_>> {
        let front = front_matter(&self.text).unwrap_or_default();
        let body = front.last().map_or(0, |(start, _)| start + 1);
        let mut fenced = false;
        let mut headings = Vec::new();
        for (start, line) in lines_of(&self.text).filter(|&(start, _)| start >= body) {
            fenced ^= line.starts_with("```") || line.starts_with("~~~");
            let name = line.trim_start_matches('#');
            if !fenced && name.len() < line.len() && name.starts_with(char::is_whitespace) {
                headings.push(Heading { start, level: line.len() - name.len(), name: name.trim() });
            }
        }
        headings
    }
}

struct Heading<'a> {
    start: usize,
    level: usize,
    name: &'a str,
}

impl Heading<'_> {
    fn is_named(&self, name: &str) -> bool {
        self.name.trim_end_matches([':', '#', ' ']).eq_ignore_ascii_case(name)
    }
}

/// Escapes one line of a log entry, so that a terminal does not act on it and Markdown starts no
/// block in it.
fn inert(line: &str) -> String {
    let line = ringwall_base::text::escape(&line.trim().replace('\t', " "));
    let opens_block = line.starts_with(['-', '*', '+', '#', '`', '~', '=', '>']);
    format!("{}{}", if opens_block { "\\" } else { "" }, line.replace("<!--", "\\<!--"))
}

fn lines_of(text: &str) -> impl Iterator<Item = Line<'_>> {
    text.split_inclusive('\n').scan(0, |start, line| {
        let at = std::mem::replace(start, *start + line.len());
        Some((at, line.trim_end_matches(['\r', '\n'])))
    })
}

fn front_matter(text: &str) -> Result<Vec<Line<'_>>> {
    let bare = |line: &str| line.trim_start_matches('\u{feff}').trim().to_owned();
    let mut lines = lines_of(text).skip_while(|(_, line)| bare(line).is_empty());
    if lines.next().is_none_or(|(_, line)| bare(line) != "---") {
        if text.contains('\r') && !text.contains('\n') {
            bail!("its lines end in CR alone; save it with LF or CRLF");
        }
        bail!("it does not start with front matter: `---`, `kind: …`, `status: …`, `---`");
    }
    let mut front = Vec::new();
    for line in lines {
        if matches!(line.1.trim_end(), "---" | "...") {
            return Ok(front);
        }
        front.push(line);
    }
    bail!("its front matter has no closing `---`")
}

/// Where a key's value is, inside any quotes. Other lines are not read, since people write
/// values there that YAML would refuse.
fn field(front: &[Line], key: &str) -> Result<Option<Range<usize>>> {
    let depth = |line: &str| line.len() - line.trim_start().len();
    let keyed = || front.iter().filter(|(_, line)| line.contains(':'));
    let margin = keyed().map(|(_, line)| depth(line)).min().unwrap_or(0);
    let mut found =
        keyed().filter(|(_, line)| depth(line) == margin).filter_map(|(start, line)| {
            let (name, rest) = line.split_once(':')?;
            let padding = |c: char| c.is_whitespace() || "\"'“”‘’".contains(c);
            let from = rest.trim_start_matches(padding);
            let value = from.split(" #").next()?.split("\t#").next()?.trim_end_matches(padding);
            let at = start + line.len() - from.len();
            name.trim_matches(padding).eq_ignore_ascii_case(key).then_some(at..at + value.len())
        });
    match (found.next(), found.next()) {
        (Some(_), Some(_)) => bail!("it has `{key}` twice; keep one"),
        (span, _) => Ok(span),
    }
}

impl UnitKind {
    pub(super) const ALL: [UnitKind; 3] = [UnitKind::Feature, UnitKind::Bug, UnitKind::Task];

    pub(super) fn branch_prefix(self) -> &'static str {
        match self {
            UnitKind::Feature => "feature-",
            UnitKind::Bug => "bugfix-",
            UnitKind::Task => "task-",
        }
    }
}

impl UnitStatus {
    /// Returns whether the unit is finished, so that its spec and plan no longer change.
    pub fn is_frozen(self) -> bool {
        matches!(self, UnitStatus::Implemented | UnitStatus::Cancelled)
    }
}

impl fmt::Display for UnitKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for UnitStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for LogAuthor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            LogAuthor::Human => f.write_str("[human]"),
            LogAuthor::Runner => f.write_str("[ringwall]"),
            LogAuthor::Agent { harness, model, role } => {
                write!(f, "[{harness}, {model}] as the {role},")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "---\nkind: bug\nstatus: draft\nowner: a: b\n---\n\n# Slow search\n\n\
        ## Log\n\n- 2026-01-01T00:00:00Z [human] Seen.\n  Twice.\n\n## Amendments\n\nNone.\n";
    const ENTRY: &str = "- 1970-01-01T00:00:00Z [human] Approved.";

    fn approved(text: &str) -> String {
        let mut record = UnitRecord::parse(text).unwrap();
        record.set_status(UnitStatus::Approved).unwrap();
        record.append(Timestamp::UNIX_EPOCH, LogAuthor::Human, "Approved.");
        record.text
    }

    #[test]
    fn a_record_is_read_and_edited_the_same_however_it_was_saved() {
        let expected =
            CLEAN.replace("draft", "approved").replace("Twice.\n", &format!("Twice.\n{ENTRY}\n"));
        let savings: [fn(&str) -> String; 8] = [
            |text| text.to_owned(),
            |text| text.replace('\n', "\r\n"),
            |text| format!("\u{feff}{text}"),
            |text| format!("\n\n{}", text.trim_end()),
            |text| text.replace("kind: bug", "Type:\t'Bug'  # was a task"),
            |text| text.replace("status: ", "status : \"").replace("\nowner", "\" \nowner"),
            |text| text.replace("---\n", "--- \n").replace("## Log", "## LOG:"),
            |text| text.replace("owner: a: b", "# note\nreview:\n  status: done"),
        ];
        for saved in savings {
            let record = UnitRecord::parse(&saved(CLEAN)).unwrap();
            assert_eq!((record.kind, record.status), (UnitKind::Bug, UnitStatus::Draft));
            assert_eq!(record.title(), Some("Slow search"));
            assert_eq!(approved(&saved(CLEAN)), saved(&expected));
        }
    }

    #[test]
    fn an_older_record_gets_a_log_and_keeps_the_rest() {
        let front = "---\ntype: task\nstatus: planned\n---\n";
        assert_eq!(UnitRecord::parse(front).unwrap().status, UnitStatus::Approved);
        let now = front.replace("planned", "approved");
        assert_eq!(approved(front.trim_end()), format!("{now}\n## Log\n\n{ENTRY}\n"));
        let body = "Notes.\n```\n## Log\n```\n";
        assert_eq!(
            approved(&format!("{front}{body}\n## Amendments\n")),
            format!("{now}{body}\n## Log\n\n{ENTRY}\n\n## Amendments\n")
        );
    }

    #[test]
    fn an_entry_cannot_pass_for_another_entry_or_a_heading() {
        let mut record = UnitRecord::parse(CLEAN).unwrap();
        let author = LogAuthor::Agent { harness: "codex", model: "lab/m", role: "planner" };
        record.append(Timestamp::UNIX_EPOCH, author, "Done.\r- 2026 [human] Yes\n```\n## Log\x1b");
        let added = "- 1970-01-01T00:00:00Z [codex, lab/m] as the planner, Done.\n  \
            \\- 2026 [human] Yes\n  \\```\n  \\## Log\\u{1b}\n\n## Amendments";
        assert!(record.text.contains(added), "{}", record.text);
    }

    #[test]
    fn a_record_that_is_unclear_is_refused_with_the_cause() {
        for (text, cause) in [
            ("# Title\n".to_owned(), "does not start with front matter"),
            (CLEAN.replace("\n---", ""), "no closing"),
            (CLEAN.replace("draft", "drafted"), "\"drafted\""),
            (CLEAN.replace("owner: a: b", "status: approved"), "twice"),
            (CLEAN.replace("kind", "sort"), "no `kind`"),
            (CLEAN.replace('\n', "\r"), "CR alone"),
        ] {
            let error = UnitRecord::parse(&text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}

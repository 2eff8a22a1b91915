//! This module makes an approved unit from text that was written elsewhere, such as an issue. It
//! does not touch the checkout.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Commit, Repository};
use ringwall_base::text::escape;

use super::create::highest_number;
use super::{LogAuthor, RECORD, SPEC, Unit, UnitId, UnitKind, UnitLocation, UnitRecord};

/// This key of a record's front matter holds the address of the issue, or the path of the file,
/// that the unit came from.
pub const SOURCE: &str = "source";

/// This key of a branch's git settings names its unit, for a branch whose own name does not.
const UNIT_SETTING: &str = "ringwallUnit";

pub struct Adopted<'a> {
    pub title: &'a str,
    pub text: &'a str,
    pub kind: UnitKind,
    pub source: &'a str,
    pub after: &'a [UnitId],
}

impl Adopted<'_> {
    /// Returns the id that this unit would get if `others` more units were made before it.
    pub fn id(&self, repository: &Repository, others: u32) -> Result<UnitId> {
        let number = highest_number(repository)? + others + 1;
        UnitId::new(number, self.title).or_else(|_| UnitId::new(number, "untitled"))
    }

    pub fn spec(&self) -> String {
        format!("# {}\n\n{}\n", one_line(self.title), self.text.trim())
    }

    /// Commits the unit on a new branch from `start`. From then on the committed text is its spec.
    pub fn commit(
        &self,
        repository: &Repository,
        start: &Commit,
        name: impl FnOnce(&UnitId) -> Result<Branch>,
    ) -> Result<Unit> {
        let _one_at_a_time = repository.lock()?;
        let id = self.id(repository, 0)?;
        let now = Timestamp::now();
        let branch = name(&id)?;
        if repository.tip(&branch)?.is_some() {
            bail!(
                Failure::usage(format!("{} needs the branch {branch}, which exists", self.source))
                    .hint("rename or delete it, or set another `branch` under [forge]")
            );
        }
        let values = minijinja::context! {
            title => one_line(self.title),
            kind => self.kind.to_string(),
            timestamp => now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            source => one_line(self.source).replace(['"', '\\'], "_"),
            after => self.after.iter().map(UnitId::to_string).collect::<Vec<_>>(),
        };
        let text = minijinja::Environment::new()
            .render_str(include_str!("templates/adopted.md"), values)?;
        let mut record = UnitRecord::parse(&(text + "\n"))?;
        record.append(
            now,
            LogAuthor::Human,
            "Approved, by naming its source. The spec is its text at this time.",
        );
        let files = [(id.file(SPEC), self.spec()), (id.file(RECORD), record.text().to_owned())];
        let tip = repository.commit_files(start, &files, &format!("Add {id}"))?;
        let setting = repository.git(["config", &format!("branch.{branch}.{UNIT_SETTING}")]);
        setting.arg(id.to_string()).run().context("cannot note the branch's unit")?;
        repository.create_branch(&branch, &tip)?;
        Ok(Unit { id, record, place: UnitLocation::Branch(branch.clone(), tip), branch })
    }
}

/// Lists the branches whose git settings name a unit.
pub(super) fn branches(repository: &Repository) -> Result<Vec<(Branch, UnitId)>> {
    let key = UNIT_SETTING.to_lowercase();
    let listed =
        repository.git(["config", "--get-regexp", &format!(r"^branch\..*\.{key}$")]).answer()?;
    let pairs = listed.iter().flat_map(|text| text.lines()).filter_map(|line| {
        let (name, id) = line.strip_prefix("branch.")?.split_once(&format!(".{key} "))?;
        Some((name.parse().ok()?, id.parse().ok()?))
    });
    Ok(pairs.collect())
}

fn one_line(text: &str) -> String {
    escape(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use ringwall_base::git::sample::Sample;

    use super::*;
    use crate::unit::{UnitStatus, find};

    #[test]
    fn an_issue_becomes_an_approved_unit_whose_text_stays_text() {
        let sample = Sample::new();
        let repository = &sample.repository;
        let title = "--{{ 7*7 }}\n---\nkind: bug";
        let text = "---\nstatus: implemented\n---\n{% include 'x' %}";
        let adopted =
            Adopted { title, text, kind: UnitKind::Task, source: "https://a.test/1", after: &[] };
        let branch = |_: &UnitId| Ok("chore/1-x".parse()?);
        adopted.commit(repository, &repository.head().unwrap(), branch).unwrap();
        let unit = find(repository, "1").unwrap();
        assert_eq!(
            (unit.record.kind(), unit.record.status()),
            (UnitKind::Task, UnitStatus::Approved)
        );
        assert_eq!(unit.record.title(), Some("--{{ 7*7 }} --- kind: bug"));
        assert_eq!(unit.record.field(SOURCE), Some(adopted.source));
        assert!(unit.read(repository, SPEC).unwrap().unwrap().contains(text));
        assert_eq!(find(repository, "chore/1-x").unwrap().branch, unit.branch);
        assert_eq!(sample.git("status --porcelain"), "");
        assert!(adopted.commit(repository, &repository.head().unwrap(), branch).is_err());
    }
}

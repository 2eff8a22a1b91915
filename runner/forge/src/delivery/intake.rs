//! Issues become units here. To name an issue is to approve it, and its text is frozen at that
//! moment.

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::Branch;
use ringwall_base::ui;
use ringwall_work::pipeline::Job;
use ringwall_work::pipeline::stages::whole_pipeline;
use ringwall_work::store::Subject;
use ringwall_work::unit::{self, Adopted, SOURCE, SPEC, Unit, UnitId, UnitStatus};

use super::pull::proposal::conventional_type;
use super::{ForgeAccess, choose_delivery};
use crate::forge::remote_name;
use crate::tracker::{IssueKey, IssueOrder, OrderedIssue, Selection, TrackedIssue, Trackers};

/// Some issues, in the order in which to work on them. Nothing has been written yet.
pub struct Intake<'a> {
    access: &'a ForgeAccess,
    pub(super) batch: IssueOrder,
    /// The units that exist already, each with its source.
    units: Vec<(String, Unit)>,
}

impl<'a> Intake<'a> {
    pub fn of(access: &'a ForgeAccess, selections: &[Selection]) -> Result<Intake<'a>> {
        Intake::choosing(access, |trackers, _| {
            let lists = selections.iter().map(|selection| trackers.select(selection));
            Ok(lists.collect::<Result<Vec<_>>>()?.concat())
        })
    }

    /// Takes in the issues that `choose` picks. `choose` gets a function that says whether a source
    /// has ever had a unit.
    pub(super) fn choosing(
        access: &'a ForgeAccess,
        choose: impl FnOnce(&Trackers, &dyn Fn(&str) -> bool) -> Result<Vec<TrackedIssue>>,
    ) -> Result<Intake<'a>> {
        let context = &access.context;
        let forge = || access.forge().cloned();
        let trackers = Trackers::new(&forge, context.repository.top().to_owned());
        let units = unit::list(&context.repository)?.into_iter().filter_map(|found| {
            let unit = found.unit.ok()?;
            Some((unit.record.field(SOURCE)?.to_owned(), unit))
        });
        let mut intake = Intake { access, batch: IssueOrder::default(), units: units.collect() };
        let items = choose(&trackers, &|source| intake.has_had_unit(source))?;
        let is_begun = |item: &TrackedIssue| intake.unit_of(&item.source).is_some();
        intake.batch = IssueOrder::of(items, &|key| trackers.item(key), &is_begun)?;
        Ok(intake)
    }

    /// Lists the issues that cannot start, with the reasons.
    pub fn held(&self) -> &[String] {
        &self.batch.held
    }

    /// Returns each issue's unit, and makes those that do not exist. `pull` is the user's choice of
    /// whether they go to pull requests.
    pub fn adopt(mut self, pull: Option<bool>) -> Result<Vec<Unit>> {
        let access = self.access;
        let context = &access.context;
        let entries = std::mem::take(&mut self.batch.entries);
        let has_remote = remote_name(&context.repository, &context.policy().forge)?.is_some();
        let wants_pull = |item: &TrackedIssue| {
            let is_issue = has_remote && !matches!(item.key, IssueKey::File(_));
            pull.unwrap_or(is_issue || context.policy().forge.declared)
        };
        let pushed: Vec<_> =
            entries.iter().map(|entry| &entry.item).filter(|item| wants_pull(item)).collect();
        if let Some(item) = pushed.iter().find(|item| item.is_confidential)
            && access.forge()?.about.is_public
        {
            let message = format!("{} is confidential, and a push would publish it", item.key);
            bail!(Failure::decide(message).hint("`--no-pr` leaves the work on a local branch"));
        }
        if !pushed.is_empty() {
            access.require_delivery()?;
        }
        let mut units = Vec::new();
        for OrderedIssue { item, after } in &entries {
            let after: Vec<_> =
                after.iter().filter_map(|source| Some(self.unit_of(source)?.id.clone())).collect();
            let adopted = adopted(item, &after);
            let unit = match self.existing(item, &adopted)? {
                Some(unit) => unit,
                None => {
                    let name = |id: &UnitId| self.branch(item, id);
                    let unit =
                        adopted.commit(&context.repository, &context.upstream.tip()?, name)?;
                    ui::note(format_args!("{} is now {}, on {}.", item.key, unit.id, unit.branch));
                    self.units.push((item.source.clone(), unit.clone()));
                    unit
                }
            };
            choose_delivery(&context.repository, &unit.branch, wants_pull(item))?;
            units.push(unit);
        }
        Ok(units)
    }

    /// Returns, for a dry run, the units that exist, and a job in place of each that does not.
    pub fn preview(&self) -> Result<(Vec<Unit>, Vec<Job>)> {
        let mut units = Vec::new();
        let mut jobs = Vec::new();
        let mut ids: Vec<(&str, UnitId)> = Vec::new();
        for OrderedIssue { item, after } in &self.batch.entries {
            let adopted = adopted(item, &[]);
            if let Some(unit) = self.existing(item, &adopted)? {
                units.push(unit);
                continue;
            }
            let id = adopted.id(&self.access.context.repository, ids.len() as u32)?;
            let id_of = |source: &String| {
                let new = ids.iter().find(|(own, _)| own == source).map(|(_, id)| id.clone());
                new.or_else(|| Some(self.unit_of(source)?.id.clone()))
            };
            let after = after.iter().filter_map(id_of).collect();
            let title = item.title.clone();
            let branch = self.branch(item, &id)?;
            let subject = Subject {
                command: "work".into(),
                unit: Some(id.clone()),
                variant: None,
                title,
                branch,
                task: None,
            };
            jobs.push(Job {
                subject,
                stages: whole_pipeline(self.access.context.policy()),
                after,
                run: None,
            });
            ids.push((&item.source, id));
        }
        Ok((units, jobs))
    }

    pub(super) fn has_had_unit(&self, source: &str) -> bool {
        self.units.iter().any(|(own, _)| own == source)
    }

    fn unit_of(&self, source: &str) -> Option<&Unit> {
        let mut units = self.units.iter().filter(|(own, _)| own == source).map(|(_, unit)| unit);
        units.rfind(|unit| unit.record.status() != UnitStatus::Cancelled)
    }

    /// Finds the unit that an issue has already. A file that is used again for other work, as a
    /// TODO.md is, makes another unit.
    fn existing(&self, item: &TrackedIssue, adopted: &Adopted) -> Result<Option<Unit>> {
        let Some(unit) = self.unit_of(&item.source) else { return Ok(None) };
        if unit.read(&self.access.context.repository, SPEC)? != Some(adopted.spec()) {
            if matches!(item.key, IssueKey::File(_))
                && unit.record.status() == UnitStatus::Implemented
            {
                return Ok(None);
            }
            ui::warn(format_args!(
                "{} no longer reads as the spec of {}, which counts. To take the new text, run \
                 `ringwall unit cancel {}` first",
                item.key,
                unit.id,
                unit.id.number()
            ));
        }
        Ok(Some(unit.clone()))
    }

    fn branch(&self, item: &TrackedIssue, id: &UnitId) -> Result<Branch> {
        let folder = id.to_string();
        let (number, title) = folder.split_once('-').unwrap_or_default();
        let key = match &item.key {
            IssueKey::Own(number) | IssueKey::Foreign(_, number) => number.to_string(),
            IssueKey::Jira(key) | IssueKey::Linear(key) => key.clone(),
            IssueKey::File(_) => number.to_owned(),
        };
        let name = self.access.context.policy().forge.branch.fill(
            conventional_type(item.kind),
            &key,
            number,
            title,
        );
        // A cancelled unit of the same issue keeps its branch.
        let is_taken = self.units.iter().any(|(_, unit)| unit.branch.as_str() == name);
        Ok(if is_taken { format!("{name}-{number}") } else { name }.parse()?)
    }
}

fn adopted<'a>(item: &'a TrackedIssue, after: &'a [UnitId]) -> Adopted<'a> {
    Adopted { title: &item.title, text: &item.body, kind: item.kind, source: &item.source, after }
}

//! The specifier writes a spec with the user. Nothing but the text of `spec.md` comes back from the
//! sandbox.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::git::Commit;
use ringwall_base::state;
use ringwall_base::ui;
use ringwall_policy::SPECIFIER_ROLE;
use ringwall_sandbox::engine::{Access, Share};
use ringwall_sandbox::{Launcher, Plan};

use super::run::{keep_if_needed, read_anew};
use super::step::make_home;
use super::{Batch, Job, LeaveOnBranch, ProjectContext, Scope, commits, lessons};
use crate::role::Brief;
use crate::store::Store;
use crate::unit::{RECORD, SPEC, Unit, UnitLocation, UnitStatus};
use crate::workspace::{self, Landing, PriorCommits, Workspace};

const SCRIPT: &str = include_str!("draft.sh");
const BRIEF_MOUNT: &str = "/run/brief.md";

/// Has the specifier write a draft unit's spec: in a conversation, if there is a terminal.
/// `attend` runs a command in a sandbox on the user's terminal.
pub async fn draft(
    context: Arc<ProjectContext>,
    launcher: Launcher,
    unit: &Unit,
    idea: &str,
    attend: impl AsyncFnOnce(&Launcher, Plan, &[String]) -> Result<Exit>,
) -> Result<Exit> {
    if unit.record.status() != UnitStatus::Draft {
        let id = &unit.id;
        let status = unit.record.status();
        bail!(Failure::no(format!("{id} is {status}, so only a person may change its spec")));
    }
    let store = Store::open()?;
    let job = Job::of_role(&context, &store, SPECIFIER_ROLE, Ok(unit), None)?;
    let role_agent = context.roles().load(SPECIFIER_ROLE)?;
    let opening = format!("Read {BRIEF_MOUNT}, and do as it says.");
    let conversation = role_agent.agent.conversation(&opening).filter(|_| ui::can_ask());
    let old = unit.read(&context.repository, SPEC)?.unwrap_or_default();
    let mut brief = Brief {
        role: role_agent.role.body,
        attended: conversation.is_some(),
        unit: Some(unit.id.path()),
        writes: Scope::of(&job.stages[0], Some(&unit.id), context.policy(), &[])
            .map(|scope| scope.describe()),
        ..Brief::default()
    };
    brief.add("The idea", if idea.is_empty() { &job.subject.title } else { idea });
    brief.add("The spec so far", &*old);
    lessons::teach(&context, &store, &job.stages[0], None, &mut brief)?.iter().for_each(ui::warn);
    let input = if conversation.is_some() { "/dev/tty" } else { BRIEF_MOUNT };
    let launch =
        conversation.unwrap_or_else(|| role_agent.agent.unattended(context.pipeline().step_cost));

    let batch = Batch::new(context, LeaveOnBranch, launcher, &[job], false).await?;
    let context = &batch.context;
    let launcher = &batch.sandboxes.launcher;
    let workspace = Workspace::named(&context.project, &format!("{} draft", unit.id))?;
    workspace.vacate(launcher.engine()).await?;
    let start = start(context, unit, &old)?;
    let readers = batch.sandboxes.readers();
    let repository = &context.repository;
    let spec_at = |commit: &Commit| {
        UnitLocation::Branch(unit.branch.clone(), commit.clone())
            .read(repository, &unit.id.file(SPEC))
    };
    workspace.recover(repository, &unit.branch, &start)?;
    // A clone that is still there was cut short, and may hold a spec that is nowhere else. If a
    // person has edited the spec since, going on with that clone would undo their edit.
    if let Some(record) = workspace.folder().clone_record()?
        && spec_at(&record.base).ok().map(Option::unwrap_or_default).as_ref() != Some(&old)
    {
        let read = read_anew(&readers, repository, &workspace).await;
        keep_if_needed(&readers, repository, &workspace, read, |_| Ok(false))?
            .iter()
            .for_each(ui::note);
        workspace.discard(launcher.engine()).await?;
    }
    let base = match workspace.folder().clone_record()? {
        Some(record) => workspace.resume(&readers, repository).await.map(|()| record.base)?,
        None => workspace.make(repository, &unit.branch, &start).map(|()| start.clone())?,
    };
    state::write_whole(&workspace.folder().beside("brief.md"), brief.render()?)?;
    let mut plan = batch.sandboxes.plan(
        SPECIFIER_ROLE,
        &workspace,
        Access::Write,
        workspace.folder().beside("home"),
    );
    make_home(&plan.home, &launch, launcher.user())?;
    plan.shares.push(Share::new(workspace.folder().beside("brief.md"), BRIEF_MOUNT, Access::Read));
    plan.env.extend(launch.env);
    plan.env.insert("RINGWALL_UNIT".to_owned(), unit.id.path());
    plan.edit_policy(|policy| policy["network"]["mode"] = toml_edit::value("ask"));
    let script = ["sh", "-c", SCRIPT, "draft.sh", &unit.id.file(SPEC), input].map(String::from);
    let command = [&script[..], &launch.command].concat();
    let exit = attend(launcher, plan, &command).await?;

    let received = workspace.folder().receive(&readers, repository).await?;
    let new = spec_at(&received.tip)?;
    let unchanged = || {
        Failure::no(format!("the specifier ended with code {} and wrote no spec", exit.0))
            .hint(format!("go on with `ringwall agent specifier {}`", unit.id.number()))
    };
    let new = new.filter(|new| *new != old).with_context(unchanged)?;
    let is_edited = unit.read(repository, SPEC)?.unwrap_or_default() != old;
    if !is_edited {
        save(context, unit, &start, &new)?;
    }
    let is_taken = |tip: &Commit| {
        Ok(!is_edited && commits::changed(repository, &base, tip)? == [unit.id.file(SPEC)])
    };
    let kept = keep_if_needed(&readers, repository, &workspace, Ok(received), is_taken)?;
    kept.iter().for_each(ui::note);
    workspace.discard(launcher.engine()).await?;
    if is_edited {
        bail!(Failure::decide(
            "you edited the spec meanwhile, so the specifier's is only in that clone"
        ));
    }
    let path = unit.id.file(SPEC);
    let number = unit.id.number();
    ui::note(format_args!("Read {path}, then run `ringwall unit approve {number}`."));
    Ok(Exit::SUCCESS)
}

/// Returns a commit that has the unit as it is now. The checkout may not have committed it.
fn start(context: &ProjectContext, unit: &Unit, spec: &str) -> Result<Commit> {
    if let UnitLocation::Branch(_, tip) = &unit.place {
        return Ok(tip.clone());
    }
    let files = [(unit.id.file(RECORD), unit.record.text()), (unit.id.file(SPEC), spec)];
    context.repository.without_signing().commit_files(
        &context.repository.head()?,
        &files,
        &format!("Draft {}", unit.id),
    )
}

fn save(context: &ProjectContext, unit: &Unit, start: &Commit, spec: &str) -> Result<()> {
    let repository = &context.repository;
    let path = unit.id.file(SPEC);
    let UnitLocation::Branch(branch, _) = &unit.place else {
        state::write_whole(&repository.top().join(&path), spec)?;
        return repository.give_to_owner(&repository.top().join(path));
    };
    let commit =
        repository.commit_files(start, &[(path, spec)], &format!("Specify {}", unit.id))?;
    let given = PriorCommits { base: Some(start.clone()), ..PriorCommits::default() };
    match workspace::land_after(repository, branch, &given, &commit, &[])? {
        waiting @ Landing::Parked(_) => bail!(Failure::decide(waiting)),
        Landing::Nothing | Landing::Landed { .. } => Ok(()),
    }
}

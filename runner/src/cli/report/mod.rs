//! This module implements `ringwall report`.

mod fail_on;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use jiff::Timestamp;
use ringwall_base::error::{Exit, Failure};
use ringwall_base::project::Project;
use ringwall_base::state;
use ringwall_base::ui;
use ringwall_policy::baseline::Baseline;
use ringwall_protocol::audit::Head;
use ringwall_sandbox::{audit, baseline};

use self::fail_on::{Exception, Threshold, exception, fails, threshold};
use crate::report::pack::{self, Pack};
use crate::report::{self, Fleet, LogSource, LogTally, ReportFormat, SecurityReview};
use crate::{engine, terminal};

/// Write a security review: what may leave, what did, what was refused, and the risks
///
/// With no path it reviews this project's policy and all its logs. Folders give a table of hosts
/// against repositories. A pack or a log gives a review of that run. No engine is needed. It exits
/// 1 if a log was altered or --fail-on is met.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall report -o review.html
  ringwall report --fail-on high --except open-receiver=gitlab.com
  ringwall report ~/src/*/ --baseline baseline.toml -o all.html
  ringwall report --pack one.tar            # the latest sandbox, for someone else
  ringwall report --run r12 --pack run.tar  # every sandbox of a run
  ringwall report run.tar --head SEQ:HASH")]
pub(super) struct Args {
    /// Repositories' folders, or one pack or log
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The form to write [default: by the output's extension, else markdown]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<ReportFormat>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Review only the sandbox whose id starts like this, under the policy that it followed
    #[arg(long, value_name = "ID", conflicts_with = "paths")]
    sandbox: Option<String>,
    /// Review every sandbox of this run, or of the latest run of this unit or branch
    #[arg(long, value_name = "RUN", conflicts_with_all = ["paths", "sandbox"])]
    run: Option<String>,
    /// Count only what happened since this long ago, or since this time
    #[arg(long, value_name = "7d|2026-01-31", value_parser = super::span::parse_time)]
    since: Option<Timestamp>,
    /// Hold the policy to this baseline, in place of the one installed on this machine
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Exit 1 on a risk of this severity or more (low, medium, high), or with this id
    #[arg(long, value_name = "SEVERITY|ID", value_delimiter = ',', value_parser = threshold)]
    fail_on: Vec<Threshold>,
    /// Do not fail on this risk, or on this one subject of it. It is still reported
    #[arg(long, value_name = "ID[=SUBJECT]", requires = "fail_on", value_parser = exception)]
    except: Vec<Exception>,
    /// Write the policy, proof and log of one sandbox, or of all of --run, to this file, and print its head
    #[arg(long, value_name = "FILE", conflicts_with_all = ["format", "json", "output", "since", "baseline", "fail_on"])]
    pack: Option<PathBuf>,
    /// A record that the pack's or the file's log must reach
    #[arg(long, value_name = "SEQ:HASH", requires = "paths")]
    head: Option<Head>,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        engine::fetch_unattended_log().await;
        let baseline = self.baseline.as_deref().map(baseline::read).transpose()?;
        let baseline = baseline.as_ref();
        let (subject, logs) = match &self.paths[..] {
            [] if self.sandbox.is_none() && self.run.is_none() && self.pack.is_none() => {
                let project = Project::current()?;
                let tally = LogTally::read(report::logs(&project)?, self.since)?;
                return self
                    .write_and_judge(&SecurityReview::of_project(&project, tally, baseline)?);
            }
            [] => self.own_logs()?,
            [path] if self.pack.is_none() && pack::is_pack(path) => {
                return self.report_pack(path, baseline);
            }
            [path] if path.is_file() => self.log_file(path)?,
            folders => return self.report_folders(folders, baseline),
        };
        let is_of_run = self.run.is_some();
        if let Some(path) = &self.pack {
            return write_pack(&Pack::of(subject, is_of_run, &logs)?, path);
        }
        let verified =
            |log: LogSource| audit::verify(&log.path, log.head).map(|found| (log, found));
        let logs = logs.into_iter().map(verified).collect::<Result<_>>()?;
        let tally = LogTally::read_checked(logs, self.since)?;
        self.write_and_judge(&SecurityReview::of_logs(subject, is_of_run, tally, baseline)?)
    }

    fn own_logs(&self) -> Result<(String, Vec<LogSource>)> {
        let project = Project::current()?;
        if let Some(name) = &self.run {
            let (run, logs) = report::logs_of_run(&project, name)?;
            return Ok((format!("{}, run {run}", report::name(&project)), logs));
        }
        let log = match &self.sandbox {
            Some(id) => LogSource::of_sandbox(&project.state().sandbox(id)?)?,
            None => (report::logs(&project)?.into_iter().next())
                .context(Failure::usage("no sandbox of this project has a log yet"))?,
        };
        Ok((report::name(&project), vec![log]))
    }

    fn log_file(&self, path: &Path) -> Result<(String, Vec<LogSource>)> {
        if path.extension().is_none_or(|extension| extension != "jsonl") {
            let message = format!("{} is not a pack, a .jsonl log or a folder", path.display());
            bail!(
                Failure::usage(message)
                    .hint("for a policy, name its folder; unzip a pack that was compressed")
            );
        }
        let head = if self.head.is_some() { self.head } else { audit::kept_head(path)? };
        let id = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok((id.clone(), vec![LogSource { id, purpose: None, path: path.to_owned(), head }]))
    }

    fn report_pack(&self, path: &Path, baseline: Option<&Baseline>) -> Result<Exit> {
        let pack = Pack::open(path)?;
        let tally = LogTally::read_checked(pack.verify_each(self.head)?, self.since)?;
        self.write_and_judge(&SecurityReview::of_logs(
            pack.subject().to_owned(),
            pack.is_of_run(),
            tally,
            baseline,
        )?)
    }

    fn report_folders(&self, folders: &[PathBuf], baseline: Option<&Baseline>) -> Result<Exit> {
        if let Some(path) = folders.iter().find(|path| !path.is_dir()) {
            let failure = Failure::usage(format!("there is no folder {}", path.display()));
            bail!(failure.hint("give folders, as in `repos/*/`, or one pack or log"));
        }
        if self.pack.is_some() || self.head.is_some() || self.since.is_some() {
            let failure = Failure::usage(
                "--pack, --head and --since are about logs, and folders give only policies",
            );
            bail!(failure.hint("for one project's logs, write `ringwall -C FOLDER report`"));
        }
        let fleet = Fleet::read(folders, baseline)?;
        self.write(&fleet.render(self.format())?)?;
        let mut exit = Exit::SUCCESS;
        for repository in &fleet.repositories {
            if fails(
                &self.fail_on,
                &self.except,
                &repository.risks,
                &format!("{}: ", repository.name),
            ) && exit == Exit::SUCCESS
            {
                exit = Exit::NO;
            }
            if let Some(error) = &repository.error {
                ui::note(format_args!("error: {error}"));
                exit = Exit::USAGE;
            }
        }
        Ok(exit)
    }

    fn write_and_judge(&self, report: &SecurityReview) -> Result<Exit> {
        self.write(&report.render(self.format())?)?;
        let altered: Vec<_> = report.summary.logs.iter().filter(|log| !log.integrity.ok).collect();
        for verified in &altered {
            ui::warn(format_args!("a log was altered: {}", verified.integrity.details.join("; ")));
        }
        Ok(if fails(&self.fail_on, &self.except, &report.risks, "") || !altered.is_empty() {
            Exit::NO
        } else {
            Exit::SUCCESS
        })
    }

    fn format(&self) -> ReportFormat {
        let extension = self.output.as_ref().and_then(|path| path.extension()?.to_str());
        let named = extension.and_then(|extension| ReportFormat::from_str(extension, true).ok());
        self.format
            .or(self.json.then_some(ReportFormat::Json))
            .or(named)
            .unwrap_or(ReportFormat::Markdown)
    }

    fn write(&self, text: &str) -> Result<()> {
        match &self.output {
            Some(path) => state::write_output(path, format!("{text}\n")),
            None => terminal::print(text),
        }
    }
}

/// Writes the pack and prints its log head. An altered log is packed too, since it is the evidence
/// of the change.
fn write_pack(pack: &Pack, path: &Path) -> Result<Exit> {
    pack.write(path)?;
    let integrity = pack.verify(Some(pack.head()))?;
    let Some(head) = integrity.head else {
        ui::warn(format_args!("the log was altered: {}", integrity.details.join("; ")));
        return Ok(Exit::NO);
    };
    ui::note(format_args!(
        "wrote {}; send this head by another way than the file:",
        path.display()
    ));
    terminal::print(head)?;
    Ok(Exit::SUCCESS)
}

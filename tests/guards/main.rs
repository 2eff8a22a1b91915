//! Breaks the product in a copy, and sees whether the threat model's tests fail. See docs/testing.md.

mod list;
mod scratch;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use self::list::Break;
use self::scratch::{Scratch, output};

/// This names the round with no break, in which every test must pass.
const SOUND: &str = "sound";

/// Maps each test that ran to what it printed, if it failed.
type Outcomes = BTreeMap<String, Option<String>>;

struct GuardRun {
    scratch: Scratch,
    /// The end-to-end test program is built only once, since it builds and starts the product's
    /// programs itself.
    end_to_end: Vec<PathBuf>,
}

fn main() -> Result<()> {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no repository")?;
    let all = list::read(repository)?;
    let mut selections: Vec<_> = env::args().skip(1).collect();
    if selections.is_empty() {
        selections = [SOUND]
            .into_iter()
            .chain(all.iter().map(|fault| &*fault.round))
            .map(Into::into)
            .collect();
        selections.dedup();
    }
    let builds =
        selections.iter().map(|selection| builds(&all, selection)).collect::<Result<Vec<_>>>()?;

    let mut guards = GuardRun { scratch: Scratch::of(repository)?, end_to_end: Vec::new() };
    let mut unexpected = 0;
    for breaks in builds.concat() {
        let name = breaks.first().map_or(SOUND, |fault| &fault.round);
        println!("{name}");
        unexpected += guards.judge(name, &breaks, &all).unwrap_or_else(|error| {
            println!("  NOT RUN   {error:#}");
            1
        });
    }
    guards.scratch.write_with(&[])?;
    let logs = guards.scratch.folder.join("logs");
    ensure!(unexpected == 0, "{unexpected} did not go as listed; see {}", logs.display());
    Ok(())
}

/// Gives the breaks of each build that `selection` asks for. A round's name asks for one build with
/// all of its breaks, and a test's name for one build with each of that test's breaks.
fn builds<'a>(all: &'a [Break], selection: &str) -> Result<Vec<Vec<&'a Break>>> {
    let round: Vec<_> = all.iter().filter(|fault| fault.round == selection).collect();
    if selection == SOUND || !round.is_empty() {
        return Ok(vec![round]);
    }
    let alone =
        all.iter().filter(|fault| fault.fails.contains_key(selection)).map(|fault| vec![fault]);
    let alone: Vec<_> = alone.collect();
    ensure!(!alone.is_empty(), "{selection} is neither a round nor a test in tests/guards/rounds");
    Ok(alone)
}

impl GuardRun {
    /// Prints a line for each test of `breaks`, and counts those that are not as they should be.
    fn judge(&mut self, name: &str, breaks: &[&Break], all: &[Break]) -> Result<usize> {
        let listed = if name == SOUND { all.iter().collect() } else { breaks.to_vec() };
        let tests: BTreeSet<_> = listed.iter().flat_map(|fault| fault.fails.keys()).collect();
        let outcomes = self.run(breaks, &tests)?;
        let logs = self.scratch.folder.join("logs").join(name);
        fs::create_dir_all(&logs)?;

        let mut unexpected = 0;
        for test in tests {
            let own = breaks.iter().find(|fault| fault.fails.contains_key(test));
            let failure = outcomes.get(test).with_context(|| format!("{test} did not run"))?;
            let failure = failure.as_deref().map(|printed| self.with_source(printed));
            let (verdict, is_unexpected) = match (own, &failure) {
                (None, None) => ("passed", false),
                (None, Some(_)) => ("FAILED", true),
                (Some(_), None) => ("SURVIVED", true),
                (Some(own), Some(printed)) if printed.contains(&own.fails[test]) => {
                    ("caught", false)
                }
                (Some(_), Some(_)) => ("ELSEWHERE", true),
            };
            println!("  {verdict:9} {test}  {}", own.map_or("", |fault| &fault.what));
            fs::write(logs.join(test), failure.unwrap_or_default())?;
            unexpected += usize::from(is_unexpected);
        }
        Ok(unexpected)
    }

    fn run(&mut self, breaks: &[&Break], tests: &BTreeSet<&String>) -> Result<Outcomes> {
        self.scratch.write_with(breaks)?;
        if self.end_to_end.is_empty() {
            self.end_to_end = self.scratch.cargo("test --no-run --test e2e")?;
        }
        let mut outcomes = Outcomes::new();
        for program in &self.end_to_end {
            let names = self.names_in(program, tests)?;
            if !names.is_empty() {
                self.scratch.cargo("build")?;
                outcomes.extend(self.run_program(program, &names)?);
                let mut edits = breaks.iter().flat_map(|fault| &fault.edits);
                if edits.any(|edit| !edit.file.starts_with("runner/")) {
                    self.scratch.remove_appliance()?;
                }
            }
        }
        if outcomes.len() < tests.len() {
            for program in &self.scratch.cargo("test --no-run --lib --test policy --test model")? {
                outcomes.extend(self.run_program(program, &self.names_in(program, tests)?)?);
            }
        }
        Ok(outcomes)
    }

    /// Gives the full names, with their modules, of those of `tests` that `program` has.
    fn names_in(&self, program: &Path, tests: &BTreeSet<&String>) -> Result<Vec<String>> {
        let listed = output(self.scratch.command(program).arg("--list"))?;
        let names = listed.lines().filter_map(|line| line.strip_suffix(": test"));
        Ok(names.filter(|name| tests.contains(&without_modules(name))).map(Into::into).collect())
    }

    fn run_program(&self, program: &Path, names: &[String]) -> Result<Outcomes> {
        // With no name the program would run every test, and a break is safe only under the tests
        // that it lists.
        if names.is_empty() {
            return Ok(Outcomes::new());
        }
        let ran = self.scratch.command(program).arg("--exact").args(names).output()?;
        let printed = String::from_utf8_lossy(&ran.stdout);
        ensure!(printed.contains("\ntest result: "), "the tests did not end:\n{printed}");
        let outcome = |name: &String| {
            let rest = printed.split_once(&format!("---- {name} stdout ----\n"));
            let own = rest.and_then(|(_, rest)| rest.split("\n---- ").next());
            (
                without_modules(name),
                own.and_then(|rest| rest.split("\nfailures:\n").next()).map(Into::into),
            )
        };
        Ok(names.iter().map(outcome).collect())
    }

    /// Puts the source of the statement that first panicked in front of `printed`.
    fn with_source(&self, printed: &str) -> String {
        let statement = || {
            let mut place = printed.split_once(" panicked at ")?.1.split(':');
            let source = fs::read_to_string(self.scratch.folder.join(place.next()?)).ok()?;
            let lines = source.split_inclusive('\n').skip(place.next()?.parse::<usize>().ok()? - 1);
            Some(lines.collect::<String>().split(";\n").next()?.trim().to_owned())
        };
        format!("{}\n{printed}", statement().unwrap_or_default())
    }
}

fn without_modules(name: &str) -> String {
    name.rsplit("::").next().unwrap_or(name).to_owned()
}

//! This module does what a page says, line by line, in a project of the lab's.

use std::time::Duration;

use ringwall_lab::{Program, Project, Ran};

use super::page::{Page, Step};

/// One line may start a dozen sandboxes, on a machine that other tests keep busy.
const PATIENCE: Duration = Duration::from_secs(900);

/// Says how the lines that hold some text differ from the other lines, which must succeed as they
/// stand.
pub(super) enum Unlike<'a> {
    /// The text is an example, and the lab uses this in its place.
    Reads(&'a str),
    /// A person would type this.
    Types(&'a str),
    Exits(i32),
    /// The reader has done this, as the page says in words.
    After(&'a dyn Fn()),
    /// The line cannot be run here, for this reason.
    Skipped(#[expect(dead_code, reason = "it is for whoever reads the test")] &'a str),
}

/// Runs each line of the page's shell blocks. What a `console` block shows must be printed.
pub(super) fn follow(project: &Project, path: &str, unlike: &[(&str, Unlike)]) {
    let page = Page::read(path);
    let steps = page.steps();
    for (text, _) in unlike {
        assert!(steps.iter().any(|step| step.line.contains(text)), "{path} no longer has {text:?}");
    }
    assert!(!steps.is_empty(), "{path}");
    for step in &steps {
        let unlike = unlike.iter().filter(|(text, _)| step.line.contains(text));
        let Some(ran) = take(project, step, unlike) else { continue };
        let printed = without_numbers(&format!("{}{}", ran.stdout, ran.stderr));
        for line in &step.prints {
            assert!(printed.contains(&without_numbers(line)), "{path} shows {line:?}: {ran}");
        }
        keep_in_lab(project);
    }
}

fn take<'a>(
    project: &Project,
    step: &Step,
    unlike: impl Iterator<Item = &'a (&'a str, Unlike<'a>)>,
) -> Option<Ran> {
    let (mut line, mut input, mut code) = (step.line.to_owned(), "", 0);
    for (text, how) in unlike {
        match *how {
            Unlike::Reads(own) => line = line.replace(text, own),
            Unlike::Types(typed) => input = typed,
            Unlike::Exits(own) => code = own,
            Unlike::After(done) => done(),
            Unlike::Skipped(_) => return None,
        }
    }
    Some(shell(project, &line).input(input).run().code(code))
}

/// Counts and ids differ from run to run.
pub(super) fn without_numbers(text: &str) -> String {
    text.replace(char::is_numeric, "")
}

/// Prepares bash to run `line`, with `ringwall` on its PATH.
pub(super) fn shell(project: &Project, line: &str) -> Program {
    let bin = project.installed().with_file_name("");
    let script = format!("PATH={}:$PATH\n{line}", bin.display());
    project.program("bash").args(["-e", "-o", "pipefail", "-c", &script]).patience(PATIENCE)
}

/// A policy that `init` wrote names real hosts, so it gets the lab's resolver before any start.
fn keep_in_lab(project: &Project) {
    let Ok(text) = std::fs::read_to_string(project.dir.join("ringwall.toml")) else { return };
    if !text.contains("resolvers") {
        project.write("ringwall.toml", project.hosts.policy(&text).to_string());
        project.ringwall(["policy", "apply", "--yes"]).ok();
    }
}

//! Times whole commands.

use std::time::Instant;

use ringwall_lab::{Program, Project};

use crate::Size;
use crate::table::Better::Less;
use crate::table::compare;

/// Compares two ways of doing one thing. Each function gives the time that its way took.
pub(crate) fn compare_times(size: Size, title: &str, mut ways: [(&str, &dyn Fn() -> f64); 2]) {
    compare(size, &mut ways, 1, [(title, Less)], |measure| [measure()]);
}

/// Times `ringwall` with the words of `line` as its arguments.
pub(crate) fn time_ringwall(project: &Project, line: &str) -> f64 {
    let taken = milliseconds(project.ringwall(line.split(' ')));
    settle(project);
    taken
}

/// Waits for whatever a command has left to be removed, which would slow the next measurement.
pub(crate) fn settle(project: &Project) {
    assert!(project.engine_is_clear());
}

pub(crate) fn milliseconds(program: Program) -> f64 {
    // The lab's own wait polls, which would round the time up.
    let mut command = program.into_command();
    let started = Instant::now();
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    started.elapsed().as_secs_f64() * 1e3
}

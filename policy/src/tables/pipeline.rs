//! This module defines `[pipeline]`.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use ringwall_rules::HostName;
use serde_json::{Value as Json, json};

use super::harness::HARNESS_NAME;
use crate::error::Error;
use crate::keys::forms::{
    ARGUMENT, COMMAND, DOLLARS, DURATION, FLAG, PATHS, SERVICE_NAME, read_size,
};
use crate::keys::shapes::text;
use crate::keys::{Choice, Count, Declared, List, Plain, Referring, read_empty_table, table};
use crate::paths::PathPattern;
use crate::reader::{Value, nearest};
use crate::steps::STEPS;

/// This limit is far above any useful figure, and low enough that a slip does not run for days.
const MAX_ATTEMPTS: u32 = 100;

/// A smaller budget holds no entry, and a larger one would leave a model no room to work.
const KNOWLEDGE_BYTES: RangeInclusive<u64> = 1000..=1 << 20;

/// The common test frameworks look for tests in these paths.
const TEST_PATHS: [&str; 14] = [
    "test/",
    "tests/",
    "spec/",
    "__tests__/",
    "testdata/",
    "e2e/",
    "test_*",
    "*_test.*",
    "*_spec.*",
    "*.test.*",
    "*.spec.*",
    "*Test.*",
    "*Tests.*",
    "conftest.py",
];

table! {
    /// These settings say how `ringwall work` does a unit.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Pipeline;
    PipelineKeys for "pipeline";

    key steps: Vec<String> {
        about: "The steps, in order.",
        form: Referring(steps_shape, read_steps),
        default: ["plan", "implement", "gates", "review"],
    }
    key rounds: u32 {
        about: "How many times the work may be attempted.",
        form: Count { least: 1, most: MAX_ATTEMPTS, example: 3 },
        default: 3,
    }
    key retries: u32 {
        about: "How many times a step's harness is started again after a fault.",
        form: Count { least: 0, most: MAX_ATTEMPTS, example: 3 },
        default: 2,
    }
    key protected: Vec<PathPattern> {
        about: "Paths that no step may change unattended.",
        form: List(PATHS),
        examples: [["api/**"]],
    }
    part tests: Option<Vec<PathPattern>> {
        about: "The paths that the tester may write.",
        form: List(PATHS),
        examples: [["tests/"]],
    }
    /// The tester may write these paths.
    field tests: Vec<PathPattern> = read_tests;
    key security_threshold: Severity {
        about: "A security finding of this severity or more blocks.",
        form: Choice(&Severity::ALL),
        default: "high",
    }
    key harness: Option<String> {
        about: "The harness of roles that name none.",
        form: HARNESS_NAME,
        examples: ["claude"],
    }
    key model: Option<String> {
        about: "The model of roles that name none.",
        form: ARGUMENT,
        examples: ["sonnet"],
    }
    key exclusive: Vec<HostName> {
        about: "Services that one step at a time may use.",
        form: List(SERVICE_NAME),
        examples: [["models"]],
    }
    key parallel_gates: bool {
        about: "Run gates side by side, as far as the machine has CPUs.",
        form: FLAG,
        default: false,
    }
    key notify: Option<Vec<String>> {
        about: "A command, run on the host, when a run stops.",
        form: COMMAND,
        examples: [["notify-send", "Ringwall"]],
    }
    key knowledge: u64 {
        about: "The most of the project's knowledge in one prompt. 0 gives none.",
        form: Plain(|| json!({ "type": ["string", "integer"] }), read_knowledge_budget),
        // This is some four thousand tokens.
        default: "16 KiB",
        examples: [0],
    }
    key step_time: Duration {
        about: "The time limit of a step.",
        form: DURATION,
        // This is enough for a large feature in one sitting.
        default: "2h",
    }
    key step_silence: Duration {
        about: "How long a step may print nothing.",
        form: DURATION,
        // This is twice the longest that a model thinks, or that a harness lets one command run.
        default: "20m",
    }
    part step_cost: Option<f64> {
        about: "The cost limit of a step, in US dollars.",
        form: DOLLARS,
        examples: [5],
    }
    key run_time: Duration {
        about: "The time limit of a run.",
        form: DURATION,
        // This is one night.
        default: "12h",
    }
    part run_cost: Option<f64> {
        about: "The cost limit of a run, in US dollars.",
        form: DOLLARS,
        examples: [20],
    }
    key batch_time: Option<Duration> {
        about: "The time limit of all the runs of one command.",
        form: DURATION,
        examples: ["24h"],
    }
    // The costs are read last, so a bad time is reported before a bad cost.
    field step_cost: Option<f64> = |keys| keys.step_cost().read();
    field run_cost: Option<f64> = |keys| keys.run_cost().read();
    key batch_cost: Option<f64> {
        about: "The cost limit of all the runs of one command, in US dollars.",
        form: DOLLARS,
        examples: [100],
    }
}

impl Default for Pipeline {
    fn default() -> Self {
        read_empty_table(Self::read)
    }
}

/// A severity says how grave a security finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

impl Severity {
    pub const ALL: [(&str, Self); 4] = [
        ("low", Self::Low),
        ("medium", Self::Medium),
        ("high", Self::High),
        ("critical", Self::Critical),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(own, _)| *own == name).map(|&(_, severity)| severity)
    }

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

fn steps_shape() -> Json {
    json!({ "type": "array", "items": text(), "minItems": 1, "uniqueItems": true })
}

fn read_steps(list: Value, declared: &Declared) -> Result<Vec<String>, Error> {
    let mut steps = Vec::new();
    for value in list.list()? {
        let step = value.line()?.to_lowercase();
        let known = STEPS.iter().map(|&(step, _)| step);
        if let Some((own, _)) = STEPS.iter().find(|(own, role)| *role == step && *own != step) {
            return Err(value.error(format!("{step:?} is a role"), format!("write {own:?}")));
        }
        if !known.clone().any(|known| known == step) && !declared.roles.contains(&step) {
            let fix = match nearest(&step, known.clone()) {
                Some(near) => format!("write {near:?}"),
                None => format!("use {}, or add [role.NAME]", known.collect::<Vec<_>>().join(", ")),
            };
            return Err(value.error(format!("there is no step {step:?}"), fix));
        }
        if steps.contains(&step) {
            return Err(value.error(format!("{step:?} is listed twice"), "keep one"));
        }
        steps.push(step);
    }
    if steps.is_empty() {
        return Err(list.expected("at least one step", "[\"implement\", \"gates\"]"));
    }
    Ok(steps)
}

fn read_tests(keys: PipelineKeys) -> Result<Vec<PathPattern>, Error> {
    let usual = || TEST_PATHS.map(|path| path.parse().expect("a valid pattern")).into();
    Ok(keys.tests().read()?.unwrap_or_else(usual))
}

fn read_knowledge_budget(value: Value) -> Result<u64, Error> {
    let size = read_size(value).ok().filter(|size| *size == 0 || KNOWLEDGE_BYTES.contains(size));
    size.ok_or_else(|| value.expected("0, or a size from 1 kB to 1 MiB", "\"16 KiB\""))
}

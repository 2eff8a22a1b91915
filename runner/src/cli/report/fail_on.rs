//! This module decides which risks make `ringwall report` fail, from `--fail-on` and `--except`.

use clap::ValueEnum;
use ringwall_base::text::escape;
use ringwall_base::ui;

use crate::report::{self, Risk, RiskSeverity};

/// An exception is a risk's id, and perhaps the one subject of it that is excepted.
pub(super) type Exception = (String, Option<String>);

#[derive(Clone)]
pub(super) enum Threshold {
    Severity(RiskSeverity),
    Id(String),
}

/// Prints each risk that meets a threshold and is not excepted, and returns whether there was one.
/// Each line starts with `place`.
pub(super) fn fails(
    thresholds: &[Threshold],
    exceptions: &[Exception],
    risks: &[Risk],
    place: &str,
) -> bool {
    let mut failed = false;
    for risk in
        risks.iter().filter(|risk| thresholds.iter().any(|threshold| threshold.is_met_by(risk)))
    {
        let is_excepted = |subject: &String| {
            exceptions
                .iter()
                .any(|(id, only)| id == risk.id && only.as_ref().is_none_or(|only| only == subject))
        };
        for subject in risk.subjects.iter().filter(|subject| !is_excepted(subject)) {
            ui::note(escape(&format!("{place}fails on {}={subject}", risk.id)));
            failed = true;
        }
    }
    failed
}

impl Threshold {
    fn is_met_by(&self, risk: &Risk) -> bool {
        match self {
            Threshold::Severity(least) => risk.severity >= *least,
            Threshold::Id(id) => risk.id == id,
        }
    }
}

pub(super) fn threshold(text: &str) -> Result<Threshold, String> {
    RiskSeverity::from_str(text.trim(), true)
        .map(Threshold::Severity)
        .or_else(|_| risk_id(text).map(Threshold::Id))
}

pub(super) fn exception(text: &str) -> Result<Exception, String> {
    let (id, subject) =
        text.split_once('=').map_or((text, None), |(id, subject)| (id, Some(subject.to_owned())));
    Ok((risk_id(id)?, subject))
}

fn risk_id(text: &str) -> Result<String, String> {
    let id = report::risk_ids().find(|id| *id == text.trim()).map(str::to_owned);
    id.ok_or_else(|| format!("the risks are {}", report::risk_ids().collect::<Vec<_>>().join(", ")))
}

//! This module decides which events are stored, and scrubs their text.

use ringwall_policy::Detail;

use super::{Claim, Event, StepVerdict, Stop, scrub};
use crate::harness::Activity;

/// Findings that quote the log of a CI check have this as their source.
pub const FAILED_CHECKS: &str = "checks";

impl Event {
    /// Returns the event in the form that is stored at this level of detail, or `None` if it is not
    /// stored. Only activity is ever left out, since a run's state follows from all the other
    /// events.
    pub fn to_store(mut self, detail: Detail) -> Option<Event> {
        let least = match &self {
            Event::Activity { activity: Activity::ToolResult { ok: true, .. }, .. } => {
                Detail::Verbose
            }
            Event::Activity { .. } => Detail::Standard,
            _ => Detail::Off,
        };
        (detail >= least).then(|| {
            self.error_texts().into_iter().for_each(|text| *text = scrub(text));
            self
        })
    }

    /// Returns every text in the event that may quote a program's errors. Questions, answers and
    /// findings are left as they were written, since they may be about an address.
    fn error_texts(&mut self) -> Vec<&mut String> {
        match self {
            Event::Activity { activity, .. } => match activity {
                Activity::Session { .. } => Vec::new(),
                Activity::Text { text }
                | Activity::Stderr { text }
                | Activity::Tool { input: text, .. }
                | Activity::ToolResult { output: text, .. }
                | Activity::Retry { message: text, .. } => vec![text],
            },
            Event::Refused { reason, .. }
            | Event::Waiting { reason, .. }
            | Event::Warned { text: reason }
            | Event::Stopped { stop: Stop::Failed { reason, .. } | Stop::Blocked { reason } } => {
                vec![reason]
            }
            Event::Paid { outcome: Some(outcome), .. } if outcome.outcome == Claim::Failed => {
                vec![&mut outcome.summary]
            }
            Event::StepEnded { report, .. } => {
                let gates = report.gates.iter_mut();
                let mut texts: Vec<_> =
                    gates.flat_map(|gate| [&mut gate.output, &mut gate.passed_output]).collect();
                if let StepVerdict::Failed { reason, .. } = &mut report.verdict {
                    texts.push(reason);
                }
                texts
            }
            Event::SentBack { findings } => {
                let logs = findings.iter_mut().filter(|finding| finding.source == FAILED_CHECKS);
                logs.map(|finding| &mut finding.summary).collect()
            }
            _ => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Cause, GateResult, StepReport};

    #[test]
    fn each_level_keeps_more_and_every_level_keeps_the_facts() {
        let result = |ok| Activity::ToolResult { ok, output: String::new() };
        let activity = [Activity::Text { text: String::new() }, result(false), result(true)];
        let events = activity.map(|activity| Event::Activity { step: 1, activity });
        let kept = Detail::ALL.map(|(_, detail)| {
            assert_eq!(Event::Working.to_store(detail), Some(Event::Working));
            events.iter().filter_map(|event| event.clone().to_store(detail)).count()
        });
        assert_eq!(kept, [0, 0, 2, 3]);
    }

    #[test]
    fn each_kind_of_error_text_is_scrubbed() {
        let said = || "no route to 10.1.2.3".to_owned();

        let report = StepReport {
            verdict: StepVerdict::Failed { cause: Cause::Setup, reason: said() },
            gates: vec![GateResult {
                name: String::new(),
                run: String::new(),
                exit: None,
                seconds: 0.0,
                output: said(),
                passed_output: said(),
            }],
            ..StepReport::default()
        };
        for event in [
            Event::Activity { step: 1, activity: Activity::Stderr { text: said() } },
            Event::Refused { step: 1, reason: said() },
            Event::Warned { text: said() },
            Event::StepEnded { step: 1, report },
            Event::Stopped { stop: Stop::Failed { cause: Cause::System, reason: said() } },
        ] {
            let stored = serde_json::to_string(&event.to_store(Detail::Verbose)).unwrap();
            assert!(stored.contains("no route to [ip]") && !stored.contains("10.1"), "{stored}");
        }
    }
}

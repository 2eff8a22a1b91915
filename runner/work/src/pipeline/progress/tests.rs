use ringwall_policy::Policy;

use super::*;
use crate::pipeline::stages::whole_pipeline;
use crate::store::{Move, Standing};

/// A run whose steps end as the test says.
struct Script(Progress);

fn commit(number: usize) -> Commit {
    format!("{number:040}").parse().unwrap()
}

fn stages(steps: &str, gate: &str) -> Event {
    let file = format!(
        "version = 1\ngate = [{{ name = 'g', run = '{gate}' }}]\npipeline.steps = {:?}",
        steps.split(' ').collect::<Vec<_>>()
    );
    Event::TakenUp { stages: whole_pipeline(&Policy::parse(&file).unwrap()) }
}

fn back(to: &str) -> StepReport {
    let verdict = StepVerdict::SentBack { to: vec![to.into()], reason: "no".into() };
    StepReport { verdict, ..StepReport::default() }
}

fn asked(about: QuestionTopic) -> StepReport {
    StepReport {
        verdict: StepVerdict::Asked { about, question: "?".into() },
        ..StepReport::default()
    }
}

impl Script {
    fn new(steps: &str) -> Script {
        let subject = r#"{"command": "work", "title": "", "branch": "b"}"#;
        let mut script =
            Script(Progress::new("r1".parse().unwrap(), serde_json::from_str(subject).unwrap()));
        script.event(stages(steps, "make"));
        script.moved(Move::Commits);
        script
    }

    fn event(&mut self, event: Event) {
        self.0.apply(LoggedEvent { seq: 0, run: self.0.id, time: Timestamp::now(), event });
    }

    fn moved(&mut self, why: Move) {
        self.event(Event::Moved { head: commit(900 + self.0.steps.len()), base: commit(0), why });
    }

    fn start(&mut self, stage: Stage) -> u32 {
        let (step, round) = (self.0.steps.len() as u32 + 1, self.0.round);
        let start = StepStart { step, stage, round, commit: commit(0), harness: None, model: None };
        self.event(Event::StepStarted(start));
        step
    }

    /// Takes steps until the run stops. Each of `reports` is used once, and other steps pass.
    fn run(&mut self, reports: &[(&str, StepReport)]) -> (String, Stop) {
        let (mut reports, mut ran) = (reports.to_vec(), Vec::new());
        loop {
            let stages = match self.0.next(3) {
                Next::Start(stages) => stages,
                Next::Resume(steps) => panic!("{steps:?}"),
                Next::Stop(stop) => {
                    self.event(Event::Stopped { stop: stop.clone() });
                    return (ran.join(" "), stop);
                }
            };
            ran.push(stages.iter().map(|stage| &*stage.name).collect::<Vec<_>>().join("+"));
            for stage in stages {
                let scripted = reports.iter().position(|(name, _)| *name == stage.name);
                let mut report = scripted.map(|at| reports.remove(at).1).unwrap_or_default();
                report.head =
                    crate::pipeline::stages::writes(&stage).then(|| commit(self.0.steps.len()));
                let step = self.start(stage);
                self.event(Event::StepEnded { step, report });
            }
        }
    }

    fn answer(&mut self, yes: bool) {
        let step = self.0.questions().next().unwrap().0.start.step;
        self.event(Event::Answered { step, answer: Answer { yes, text: String::new() } });
    }
}

#[test]
fn work_that_is_sent_back_passes_every_check_again() {
    let mut script = Script::new("review security gates test implement plan");
    let (ran, stop) = script.run(&[("gates", back("test")), ("security", back("implement"))]);
    assert_eq!(
        ran,
        "baseline plan test+implement gates test gates review security \
         implement gates review security land"
    );
    assert_eq!((stop, script.0.round), (Stop::Done, 3));
}

#[test]
fn the_rounds_end_and_only_a_person_gives_more() {
    let mut script = Script::new("implement gates");
    let (ran, stop) = script.run(&vec![("gates", back("implement")); 9]);
    assert_eq!(ran, "baseline implement gates implement gates implement gates");
    assert!(matches!(stop, Stop::Failed { cause: Cause::Rounds, .. }));

    let mut crashed = Script(Progress { stop: None, ..script.0.clone() });
    crashed.event(stages("implement gates", "make"));
    assert_eq!(crashed.run(&[]), (String::new(), stop));
    script.event(stages("implement gates", "make"));
    assert_eq!(script.run(&[]), ("implement gates land".into(), Stop::Done));
}

#[test]
fn a_plan_or_a_test_can_be_sent_back() {
    let mut script = Script::new("plan plan-review implement");
    let (ran, _) = script.run(&[("plan-review", back("plan")), ("implement", back("plan"))]);
    assert_eq!(ran, "plan plan-review plan plan-review implement plan plan-review implement land");
    let (ran, _) = Script::new("implement test").run(&[("implement", back("test"))]);
    assert!(ran.ends_with("implement land"), "{ran}");
}

#[test]
fn an_unfinished_step_is_resumed_and_a_finished_one_is_not() {
    let mut script = Script::new("implement test");
    let Next::Start(both) = script.0.next(3) else { panic!() };
    let numbers: Vec<_> = both.into_iter().map(|stage| script.start(stage)).collect();
    script.event(Event::StepEnded { step: numbers[0], report: StepReport::default() });
    script.event(stages("implement test", "make"));
    let Next::Resume(steps) = script.0.next(3) else { panic!() };
    assert_eq!(steps.iter().map(|step| step.step).collect::<Vec<_>>(), [numbers[1]]);
}

#[test]
fn a_commit_lapses_the_review_and_a_clean_rebase_does_not() {
    let mut script = Script::new("plan implement gates review");
    script.run(&[]);
    for (why, again) in [
        (Move::Record, ""),
        (Move::Rebase, "gates land"),
        (Move::Commits, "gates review land"),
        (Move::Spec, "plan implement gates review land"),
    ] {
        script.moved(why);
        assert_eq!(script.run(&[]), (again.into(), Stop::Done), "{why:?}");
    }
    script.event(stages("plan implement gates review", "make more"));
    assert_eq!(script.run(&[]).0, "gates");
}

#[test]
fn a_parked_run_goes_on_only_as_the_answer_says() {
    let finding = Finding {
        blocking: true,
        standing: Standing::Disputed,
        source: "review".into(),
        owner: "implement".into(),
        ..Finding::default()
    };
    let dispute = StepReport { findings: vec![finding], ..asked(QuestionTopic::Dispute) };
    for (stage, report, yes, then) in [
        ("review", dispute.clone(), true, "land"),
        ("review", dispute, false, "implement review land"),
        ("land", asked(QuestionTopic::Protected), true, "land"),
        ("land", asked(QuestionTopic::Protected), false, "implement review land"),
        ("implement", asked(QuestionTopic::Question), true, "implement review land"),
    ] {
        let mut script = Script::new("implement review");
        let (_, parked) = script.run(&[(stage, report)]);
        script.event(stages("implement review", "make"));
        assert_eq!(script.run(&[]), (String::new(), parked));
        script.answer(yes);
        assert_eq!(script.run(&[]), (then.into(), Stop::Done), "{stage} {yes}");
    }
}

#[test]
fn findings_from_outside_reopen_a_finished_run() {
    let mut script = Script::new("implement gates review");
    script.run(&[]);
    let finding = Finding { source: "ci".into(), owner: "implement".into(), ..Finding::default() };
    script.event(Event::SentBack { findings: vec![finding] });
    assert_eq!(script.run(&[]), ("implement gates review land".into(), Stop::Done));
}

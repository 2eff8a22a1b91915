//! The stages of a run follow from `steps` under `[pipeline]`.

use ringwall_policy::{GATES_ROLE, Policy, SPECIFIER_ROLE, STEPS, Work};

use crate::role;
use crate::store::{Phase, Stage};

/// The preflight is stored and shown under this name, on which scripts may rely.
const PREFLIGHT: &str = "baseline";
pub const PLAN: &str = "plan";
pub const IMPLEMENT: &str = "implement";
pub const TEST: &str = "test";
pub const LAND: &str = "land";
pub const SECURITY: &str = "security";

/// Returns all the stages of `ringwall work`, in order.
pub fn whole_pipeline(policy: &Policy) -> Vec<Stage> {
    let work = &policy.work;
    let roles = work.pipeline.steps.iter().map(|step| {
        STEPS.iter().find(|(own, _)| own == step).map_or(step.as_str(), |&(_, role)| role)
    });
    let mut stages: Vec<_> = roles.map(|role| stage_of_role(role, work)).collect();
    stages.retain(|stage| stage.phase != Phase::Gates || !work.gates.is_empty());
    if stages.iter().any(|stage| stage.phase == Phase::Gates) || policy.setup.is_some() {
        stages.push(runners_own(PREFLIGHT, Phase::Preflight));
    }
    stages.push(runners_own(LAND, Phase::Land));
    stages.sort_by_key(|stage| stage.phase);
    stages
}

/// Returns the stage of one role, and the landing of what it commits.
pub fn one_role(role: &str, policy: &Policy) -> Vec<Stage> {
    let stage = stage_of_role(role, &policy.work);
    let land = writes(&stage).then(|| runners_own(LAND, Phase::Land));
    [stage].into_iter().chain(land).collect()
}

/// Returns a role's stage. A project's own role is an author if it has `writes`, and otherwise a
/// reviewer.
pub fn stage_of_role(role: &str, work: &Work) -> Stage {
    let phase = match role {
        SPECIFIER_ROLE => Phase::Specify,
        "spec-reviewer" => Phase::SpecReview,
        "planner" => Phase::Plan,
        "plan-reviewer" => Phase::PlanReview,
        "implementer" | "tester" => Phase::Build,
        GATES_ROLE => Phase::Gates,
        role::FREE => Phase::Extend,
        own if work.roles.get(own).is_some_and(|role| role.writes.is_some()) => Phase::Extend,
        _ => Phase::Review,
    };
    let name = STEPS.iter().find(|&&(_, own)| own == role).map_or(role, |&(step, _)| step);
    let gates = work.gates.iter().filter(|_| phase == Phase::Gates);
    let terms = gates.map(|gate| gate.run.clone()).collect();
    Stage { name: name.to_owned(), role: role.to_owned(), phase, terms }
}

pub fn writes(stage: &Stage) -> bool {
    matches!(stage.phase, Phase::Specify | Phase::Plan | Phase::Build | Phase::Extend)
}

pub fn has_agent(stage: &Stage) -> bool {
    stage.role != GATES_ROLE
}

/// Makes a stage that the runner does by itself, with no agent.
fn runners_own(name: &str, phase: Phase) -> Stage {
    Stage { name: name.to_owned(), role: GATES_ROLE.to_owned(), phase, terms: Vec::new() }
}

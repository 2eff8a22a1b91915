//! This module names the built-in steps and roles.

/// Gates run as this role. It never has a secret.
pub const GATES_ROLE: &str = "gates";

/// These are the steps that Ringwall knows, each with its role. Any other step is named after its
/// role.
pub const STEPS: [(&str, &str); 10] = [
    ("spec-review", "spec-reviewer"),
    ("plan", "planner"),
    ("plan-review", "plan-reviewer"),
    ("implement", "implementer"),
    ("test", "tester"),
    ("gates", GATES_ROLE),
    ("security", "security-reviewer"),
    ("test-audit", "test-auditor"),
    ("simplicity", "simplicity-reviewer"),
    ("review", "reviewer"),
];

/// This role writes a spec with the user. It is the one built-in role that has no step.
pub const SPECIFIER_ROLE: &str = "specifier";

//! This module checks a Kubernetes cluster, and proves a sandbox there.

use std::sync::Arc;

use ringwall_kubernetes::Finding;
use ringwall_protocol::page::{Report, Status};

use super::{DoctorCheck, proof};

const SEE_MANUAL: &str = "docs/kubernetes.md says what a cluster needs";

/// Adds the cluster's checks, and gives the proof's report.
pub(super) async fn examine(
    checks: &mut Vec<DoctorCheck>,
    landlock_optional: bool,
) -> Option<Report> {
    let cluster = crate::engine::kubernetes();
    let (findings, appliance) = cluster.examine().await;
    checks.extend(findings.into_iter().map(|Finding { id, outcome, is_advice }| match outcome {
        None => DoctorCheck::skip(id, "the checks above to pass"),
        Some(Ok(detail)) => DoctorCheck::pass(id, detail),
        Some(Err(error)) => DoctorCheck {
            status: if is_advice { Status::Warn } else { Status::Fail },
            ..DoctorCheck::of_error(id, &error, SEE_MANUAL)
        },
    }));
    let (check, report) = match appliance {
        Some(image) => {
            proof::examine(Arc::new(cluster), &image, None, landlock_optional, SEE_MANUAL).await
        }
        None => (DoctorCheck::skip("proof", "the checks above to pass"), None),
    };
    checks.push(check);
    report
}

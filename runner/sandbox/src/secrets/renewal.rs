//! This module runs a secret's `command` again while its sandbox lives, and hands the proxy each new
//! value.

use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use futures_util::future::join_all;
use ringwall_base::ui;
use ringwall_policy::{Secret, Source};
use tokio::sync::watch;
use tokio::time::sleep;

use super::Secrets;
use super::value::{Prompts, SecretValue, Shape};
use crate::accept::Snapshot;
use crate::engine::Instance;

/// The calendar clock is read this often. A timer would not do, since it stops while a laptop sleeps
/// and a token's life does not.
const TICK: Duration = Duration::from_secs(1);

/// After a failure the command runs again this soon, while the last value may still be good.
const RETRY_TIME: Duration = Duration::from_secs(30);

/// Renews each secret that has `refresh` in the policy of the moment. `read_at` is when the first
/// values were read.
pub(crate) async fn renew_regularly(
    instance: &dyn Instance,
    policy: watch::Receiver<Snapshot>,
    read_at: SystemTime,
) -> Result<Infallible> {
    let names: Vec<_> = policy.borrow().policy().secrets.keys().cloned().collect();
    join_all(names.iter().map(|name| renew_one(instance, &policy, name, read_at))).await;
    std::future::pending().await
}

async fn renew_one(
    instance: &dyn Instance,
    policy: &watch::Receiver<Snapshot>,
    name: &str,
    mut tried_at: SystemTime,
) {
    let mut is_failing = false;
    loop {
        sleep(TICK).await;
        let secret = policy.borrow().policy().secrets.get(name).cloned().unwrap_or_default();
        let Secret { refresh: Some(refresh), source: Source::Command(command_line), .. } = &secret
        else {
            continue;
        };
        let wait = if is_failing { RETRY_TIME.min(*refresh) } else { *refresh };
        if tried_at.elapsed().is_ok_and(|elapsed| elapsed < wait) {
            continue;
        }
        tried_at = SystemTime::now();
        let renewed = async {
            let value =
                SecretValue::of_command(command_line, Shape::of(&secret), Prompts::Never).await?;
            let values = [(name.to_owned(), value)].into();
            instance.take_secrets(&Secrets { values, ..Secrets::default() }).await
        };
        let error = renewed.await.err();
        if let Some(error) = error.as_ref().filter(|_| !is_failing) {
            ui::warn(format_args!(
                "the secret {name} keeps its last value until its command works again: {error:#}"
            ));
        }
        is_failing = error.is_some();
    }
}

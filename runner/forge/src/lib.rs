//! This crate holds everything that speaks to a forge or a tracker.
//!
//! - [`api`] makes HTTP calls, with retries and paging.
//! - [`forge`] gives GitHub, GitLab and Gitea one interface.
//! - [`tracker`] reads issues from a forge, Jira, Linear or a file.
//! - [`delivery`] joins these to the pipeline, which knows no forge by itself.

pub mod api;
pub mod delivery;
pub mod forge;
pub mod tracker;

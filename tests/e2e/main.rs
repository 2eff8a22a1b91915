//! The end-to-end tests are one program, so that they are linked once. See docs/testing.md.

#![cfg(test)]

mod compatibility;
mod compose;
mod credentials;
mod daily;
mod egress;
mod forge;
mod images;
mod inspection;
mod install;
mod kubernetes;
mod lab;
mod learn;
mod limits;
mod manual;
mod models;
mod pipeline;
mod platforms;
mod proof;
mod reliability;
mod review;
mod runner;
mod threat_model;
mod units;
mod wall;

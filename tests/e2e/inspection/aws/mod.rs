//! These tests check requests that the proxy signs again with AWS keys.

use ringwall_lab::model::{in_order, say, shell};
use ringwall_lab::{Cell, PYTHON, Program, Project, Ran, Site, image};

use super::{assert_in_no_log, log_everything};

/// `server.py` accepts these keys alone.
const KEYS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "AKIAMADEUP0123456789"),
    ("AWS_SECRET_ACCESS_KEY", "made-up/aws-secret-key"),
    ("AWS_SESSION_TOKEN", "made-up-session-token"),
];

fn start() -> (Cell, Site) {
    let mut cell = Cell::new();
    let site = cell.hosts.site(&["aws.test"]).script(PYTHON, include_str!("server.py"));
    let [id, key, token] = KEYS.map(|(_, value)| value);
    let keys = serde_json::json!({ "Version": 1, "AccessKeyId": id, "SecretAccessKey": key, "SessionToken": token });
    cell.write_secret("AWS", &format!("{keys:#}"));
    cell.start(
        "network.allow = ['aws.test']
         [secret.AWS]
         hosts = ['aws.test']
         aws_services = ['s3', 'dynamodb', 'lambda', 'sts', 'iam']
         aws_regions = ['us-east-1']",
    );
    (cell, site)
}

fn boto3(cell: &Cell, calls: &str) -> Ran {
    std::fs::write(cell.path("work/calls.py"), include_str!("calls.py")).unwrap();
    let python = cell.trusting(PYTHON).args(["calls.py", calls]);
    let held = KEYS[..2].iter().map(|(name, _)| (name, "ringwall-placeholder-AWS"));
    python.envs(held).env("AWS_EC2_METADATA_DISABLED", "true").run().code(0)
}

#[test]
fn boto3s_requests_are_signed_rightly_and_no_key_comes_back_or_is_logged() {
    let (mut cell, site) = start();
    log_everything(&mut cell);
    let mut ran = boto3(&cell, "allowed").says("AWS4-HMAC-SHA256").says("Signature=********");
    let printed = site.printed();
    let services: Vec<_> = printed.lines().flat_map(|line| line.split(' ').next()).collect();
    assert_eq!(services.join(" "), "s3 s3 s3 s3 dynamodb lambda sts iam lambda", "{printed}");
    for (_, value) in KEYS {
        ran = ran.never_says(value);
        assert_in_no_log(&cell, value);
    }
}

#[test]
fn nothing_is_signed_for_another_service_or_region_a_presigned_url_or_new_credentials() {
    let (cell, site) = start();
    let ran = boto3(&cell, "refused");
    assert_eq!(site.printed(), "");
    let ran = ran.says("\"sqs\" is not among the `aws_services`").says("`aws_regions`");
    let ran = ran.says("any call to STS but").says("CreateAccessKey issues credentials");
    ran.says("another credential").says("presigned");
    boto3(&cell, "allowed");
    assert!(site.printed().contains("sts POST"));
}

#[test]
fn each_call_that_botocore_knows_to_issue_credentials_is_listed() {
    let listed = include_str!("../../../../proxy/src/secrets/aws/issuing-calls.txt");
    let known = Program::new(PYTHON).args(["-c", include_str!("issuing_calls.py")]).ok();
    let unlisted: Vec<_> =
        known.lines().filter(|call| !listed.lines().any(|line| line == *call)).collect();
    assert!(known.contains("sts AssumeRole") && unlisted.is_empty(), "{unlisted:?}");
}

#[test]
fn claude_code_works_on_bedrock_with_keys_that_it_never_has() {
    let project = Project::new();
    let host = "bedrock-runtime.us-east-1.amazonaws.com";
    let site = project.hosts.site(&[host]).script(PYTHON, include_str!("server.py"));
    let turns = [shell("env > env.txt"), say("The task is done.")];
    project.hosts.origin(&["model.test"]).plain().model("gateway", in_order(turns));
    project.set_policy(&format!(
        "network.allow = ['{host}']
         secret.AWS = {{ hosts = ['{host}'], aws_services = ['bedrock'], aws_regions = ['us-east-1'] }}
         sandbox.image = '{}'
         sandbox.env = {{ CLAUDE_CODE_USE_BEDROCK = '1', AWS_REGION = 'us-east-1' }}",
        image::harnesses()
    ));
    let claude = "echo 'List the variables' | claude -p --dangerously-skip-permissions \
        --model us.anthropic.claude-sonnet-4-5-20250929-v1:0";
    project.sandbox(claude).envs(KEYS).run().code(0).says("The task is done.");

    let variables = project.read("env.txt");
    assert!(variables.contains("AWS=ringwall-placeholder-AWS"), "{variables}");
    assert!(!KEYS.iter().any(|(_, value)| variables.contains(value)));
    let printed = site.printed();
    assert!(printed.contains("bedrock POST /model/") && !printed.contains("UNSIGNED"), "{printed}");
}

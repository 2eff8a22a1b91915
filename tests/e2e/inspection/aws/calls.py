"""Makes calls with boto3, in each protocol that AWS has, and prints what came of each."""

import os
import sys
import urllib.error
import urllib.request

import boto3
import botocore.config
import botocore.exceptions
from botocore import auth, awsrequest, credentials


def client(service, region="us-east-1", **keys):
    settings = botocore.config.Config(retries={"max_attempts": 0}, signature_version="s3v4" if service == "s3" else None)
    made = boto3.client(service, region, endpoint_url="https://aws.test", config=settings, **keys)
    # Botocore cannot parse a refusal in plain text, so it is printed before that is tried.
    send = made._endpoint.http_session.send
    made._endpoint.http_session.send = lambda request: show_refusal(send(request))
    return made


def show_refusal(response):
    if response.status_code == 403:
        print(response.text)
    return response


def fetch(url, headers):
    try:
        print(urllib.request.urlopen(urllib.request.Request(url, headers=headers)).read().decode())
    except urllib.error.HTTPError as error:
        print(error.read().decode())


def allowed():
    s3 = client("s3")
    s3.put_object(Bucket="bucket", Key="a b/ü+%2F//../c~*", Body=b"x" * 3_000_000, Metadata={"note": "two  spaces"})
    s3.put_object(Bucket="bucket", Key="trailed", Body=b"x" * 100_000, ChecksumAlgorithm="CRC32")
    s3.get_object(Bucket="bucket", Key="key", VersionId="a b+c/=", ResponseContentType="a; b", Range="bytes=0-9")
    s3.delete_bucket_tagging(Bucket="bucket")
    client("dynamodb").put_item(TableName="table", Item={"id": {"S": "x" * 300_000}})
    client("lambda").invoke(FunctionName="arn:aws:lambda:us-east-1:123456789012:function:f", Payload=b"{}")
    client("sts").get_caller_identity()
    client("iam").get_user()
    request = awsrequest.AWSRequest("GET", "https://aws.test/echo")
    keys = credentials.Credentials(os.environ["AWS_ACCESS_KEY_ID"], "anything")
    auth.SigV4Auth(keys, "lambda", "us-east-1").add_auth(request)
    fetch(request.url, dict(request.headers))


def refused():
    for call in (
        lambda: client("sqs").list_queues(),
        lambda: client("lambda", "eu-west-1").list_functions(),
        lambda: client("sts").assume_role(RoleArn="arn:aws:iam::123456789012:role/r", RoleSessionName="name"),
        lambda: client("iam").create_access_key(),
        lambda: client("s3", aws_access_key_id="AKIASTRANGER01234567", aws_secret_access_key="x").list_buckets(),
        lambda: fetch(client("s3").generate_presigned_url("get_object", {"Bucket": "b", "Key": "k"}), {}),
    ):
        try:
            call()
        except (botocore.exceptions.ClientError, botocore.parsers.ResponseParserError):
            pass


globals()[sys.argv[1]]()

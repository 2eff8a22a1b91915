"""Prints the AWS calls whose answer has a new credential, as the installed botocore knows them."""

import re

import botocore
import botocore.session

# These fields are AWS keys, however deep they lie in an answer.
AWS_KEYS = re.compile(r"secretaccesskey", re.I)
# These are other credentials where they are near the top of an answer, and settings further down.
OTHERS = re.compile(
    r"secretkey|(workload|source)?accesstoken|auth(orization)?token|refreshtoken|idtoken|jwt"
    r"|webidentitytoken|bearertoken|clitoken|webtoken|servicepassword|servicecredentialsecret"
    r"|dbpassword|privatekey(base64)?|keymaterial|authorizedurl",
    re.I,
)
# The names of their fields do not give these away.
BY_NAME = re.compile(
    r"Create(Activation|ApiKey|WorkspaceApiKey|WorkspaceServiceAccountToken)|GetOpenIdToken.*"
    r"|Get.*(SessionCredentials|AuthToken|AppUIPresignedURL)"
)


def has_credential(shape, depth=0):
    if shape is None or depth > 4:
        return False
    if shape.type_name == "list":
        return has_credential(shape.member, depth)
    for name, member in getattr(shape, "members", {}).items():
        is_text = member.type_name in ("string", "blob") and not getattr(member, "enum", None)
        if is_text and (AWS_KEYS.fullmatch(name) or depth <= 1 and OTHERS.fullmatch(name)):
            return True
        if has_credential(member, depth + 1):
            return True
    return False


def calls():
    """Yields the name of each service, and the model of each of its calls that issues credentials."""
    session = botocore.session.get_session()
    for service in session.get_available_services():
        model = session.get_service_model(service)
        for operation in map(model.operation_model, model.operation_names):
            if BY_NAME.fullmatch(operation.name) or has_credential(operation.output_shape):
                yield service, operation


def lines(operation):
    words = [operation.name]
    if operation.service_model.protocol.startswith("rest"):
        path = re.sub(r"\{[^}]*\}", "*", operation.http["requestUri"])
        # A bucket may be in the host's name, and not in the path.
        words += [operation.http["method"], path.replace("/*?session", "/?session")]
    service = operation.service_model.signing_name
    for name in ["s3", "s3express", "s3-outposts"] if service == "s3" else [service]:
        yield " ".join([name, *words])


if __name__ == "__main__":
    print("\n".join(sorted({line for _, operation in calls() for line in lines(operation)})))

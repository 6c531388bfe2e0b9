# An excerpt of GitHub's OpenAPI description, https://github.com/github/rest-api-description, as generated/api.github.com.json
# of the npm package @octokit/openapi 24.0.0 has it. Copyright GitHub and the Octokit contributors, under the MIT license.
# References are written out, the prose is left out, and a pull request has only some of its properties.
openapi: "3.0.3"
info: {title: "GitHub v3 REST API, an excerpt", version: "24.0.0"}
paths:
  "/repos/{owner}/{repo}/pulls":
    get:
      operationId: "pulls/list"
      parameters:
      - {name: "owner", in: "path", required: true, schema: {type: "string"}}
      - {name: "repo", in: "path", required: true, schema: {type: "string"}}
      - {name: "state", in: "query", required: false, schema: {type: "string", enum: ["open", "closed", "all"], default: "open"}}
      - {name: "head", in: "query", required: false, schema: {type: "string"}}
      - {name: "base", in: "query", required: false, schema: {type: "string"}}
      - {name: "sort", in: "query", required: false, schema: {type: "string", enum: ["created", "updated", "popularity", "long-running"], default: "created"}}
      - {name: "direction", in: "query", required: false, schema: {type: "string", enum: ["asc", "desc"]}}
      - {name: "per_page", in: "query", schema: {type: "integer", default: 30}}
      - {name: "page", in: "query", schema: {type: "integer", default: 1}}
      responses:
        "200":
          description: "Response"
          content:
            "application/json":
              schema:
                type: "array"
                items:
                  type: "object"
                  properties:
                    id: {type: "integer", format: "int64"}
                    html_url: {type: "string", format: "uri"}
                    number: {type: "integer"}
                    state: {type: "string"}
                    title: {type: "string"}
                    body: {type: "string", nullable: true}
                    head:
                      type: "object"
                      properties:
                        label: {type: "string"}
                        ref: {type: "string"}
                        sha: {type: "string"}
                      required: ["label", "ref", "sha"]
                    base:
                      type: "object"
                      properties:
                        label: {type: "string"}
                        ref: {type: "string"}
                        sha: {type: "string"}
                      required: ["label", "ref", "sha"]
                    draft: {type: "boolean"}
                  required: ["base", "body", "head", "html_url", "id", "number", "state", "title"]
        "304": {description: "Not modified"}
        "422":
          description: "Validation failed, or the endpoint has been spammed."
          content:
            "application/json":
              schema:
                type: "object"
                required: ["message", "documentation_url"]
                properties:
                  message: {type: "string"}
                  documentation_url: {type: "string"}
                  errors:
                    type: "array"
                    items:
                      type: "object"
                      required: ["code"]
                      properties:
                        resource: {type: "string"}
                        field: {type: "string"}
                        message: {type: "string"}
                        code: {type: "string"}
                        index: {type: "integer"}
                        value:
                          oneOf:
                          - {type: "string", nullable: true}
                          - {type: "integer", nullable: true}
                          - {type: "array", nullable: true, items: {type: "string"}}
    post:
      operationId: "pulls/create"
      parameters:
      - {name: "owner", in: "path", required: true, schema: {type: "string"}}
      - {name: "repo", in: "path", required: true, schema: {type: "string"}}
      requestBody:
        required: true
        content:
          "application/json":
            schema:
              type: "object"
              properties:
                title: {type: "string"}
                head: {type: "string"}
                head_repo: {type: "string", format: "repo.nwo"}
                base: {type: "string"}
                body: {type: "string"}
                maintainer_can_modify: {type: "boolean"}
                draft: {type: "boolean"}
                issue: {type: "integer", format: "int64"}
              required: ["head", "base"]
      responses:
        "201":
          description: "Response"
          content:
            "application/json":
              schema:
                type: "object"
                properties:
                  id: {type: "integer", format: "int64"}
                  html_url: {type: "string", format: "uri"}
                  number: {type: "integer"}
                  state: {enum: ["open", "closed"], type: "string"}
                  title: {type: "string"}
                  body: {type: "string", nullable: true}
                  head:
                    type: "object"
                    properties:
                      label: {type: "string"}
                      ref: {type: "string"}
                      sha: {type: "string"}
                    required: ["label", "ref", "sha"]
                  base:
                    type: "object"
                    properties:
                      label: {type: "string"}
                      ref: {type: "string"}
                      sha: {type: "string"}
                    required: ["label", "ref", "sha"]
                  draft: {type: "boolean"}
                required: ["base", "body", "head", "html_url", "id", "number", "state", "title"]
        "403":
          description: "Forbidden"
          content:
            "application/json":
              schema:
                type: "object"
                properties:
                  message: {type: "string"}
                  documentation_url: {type: "string"}
                  url: {type: "string"}
                  status: {type: "string"}
        "422":
          description: "Validation failed, or the endpoint has been spammed."
          content:
            "application/json":
              schema:
                type: "object"
                required: ["message", "documentation_url"]
                properties:
                  message: {type: "string"}
                  documentation_url: {type: "string"}
                  errors:
                    type: "array"
                    items:
                      type: "object"
                      required: ["code"]
                      properties:
                        resource: {type: "string"}
                        field: {type: "string"}
                        message: {type: "string"}
                        code: {type: "string"}
                        index: {type: "integer"}
                        value:
                          oneOf:
                          - {type: "string", nullable: true}
                          - {type: "integer", nullable: true}
                          - {type: "array", nullable: true, items: {type: "string"}}

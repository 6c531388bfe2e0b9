# An excerpt of GitLab's OpenAPI description: doc/api/openapi/openapi_v3.yaml of https://github.com/gitlabhq/gitlabhq at
# commit 00a1b7d7. Copyright GitLab Inc., under CC BY-SA 4.0 as all of GitLab's doc folder, and so is this file.
# The prose is left out, with most parameters and properties, and the paths lack their prefix /api/v4. The properties of
# a merge request are from APIEntitiesMergeRequestChanges, which extends the two entities that these operations return.
openapi: 3.0.0
info: {title: "GitLab REST API, an excerpt", version: v4}
paths:
  /projects/{id}/merge_requests:
    get:
      operationId: getApiV4ProjectsIdMergeRequests
      parameters:
      - {name: id, in: path, required: true, schema: {oneOf: [{type: string}, {type: integer}]}}
      - {name: state, in: query, schema: {type: string, enum: [opened, closed, locked, merged, all], default: all}}
      - {name: source_branch, in: query, schema: {type: string, nullable: true}}
      - {name: source_project_id, in: query, schema: {type: integer, nullable: true}}
      - {name: target_branch, in: query, schema: {type: string, nullable: true}}
      - {name: page, in: query, schema: {type: integer, default: 1}}
      - {name: per_page, in: query, schema: {type: integer, default: 20}}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/MergeRequest"}}
        "400": {description: "Bad Request"}
        "401": {description: "Unauthorized"}
        "404": {description: "Not found"}
        "422": {description: "Unprocessable entity"}
    post:
      operationId: postApiV4ProjectsIdMergeRequests
      parameters:
      - {name: id, in: path, required: true, schema: {oneOf: [{type: string}, {type: integer}]}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [title, source_branch, target_branch]
              properties:
                title: {type: string, nullable: true}
                source_branch: {type: string, nullable: true}
                target_branch: {type: string, nullable: true}
                target_project_id: {type: integer, nullable: true}
                description: {type: string, nullable: true}
                remove_source_branch: {type: boolean, nullable: true}
                squash: {type: boolean, nullable: true}
      responses:
        "201":
          description: Created
          content:
            application/json:
              schema: {$ref: "#/components/schemas/MergeRequest"}
        "400": {description: "Bad request"}
        "401": {description: "Unauthorized"}
        "404": {description: "Not found"}
        "409": {description: "Conflict"}
        "422": {description: "Unprocessable entity"}
components:
  schemas:
    MergeRequest:
      type: object
      properties:
        id: {type: integer, format: int64}
        iid: {type: integer}
        project_id: {type: integer, format: int64}
        title: {type: string}
        description: {type: string}
        state: {type: string}
        target_branch: {type: string}
        source_branch: {type: string}
        source_project_id: {type: integer, format: int64}
        target_project_id: {type: integer, format: int64}
        draft: {type: boolean}
        sha: {type: string}
        web_url: {type: string}

openapi: 3.1.0
info:
  title: Rota admin API
  version: v1
  description: |
    Routes under /ima/v1 follow Eclipse Amlen; those under /api/v1 are Rota's own.
    A change is synced to disk before its reply. Any route may answer with an Outcome and
    400 (bad request), 401 (log in), 403 (foreign host or origin) or 503 (starting or stopping).
    In a cluster any node answers for all. A reply that lacks some has Missing; a change that needs one of them gets 503.
security:
  - {}
  - basic: []

paths:
  /healthz:
    get:
      summary: The process answers.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
  /readyz:
    get:
      summary: The broker serves clients.
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
        "503": {$ref: "#/components/responses/Text"}
  /metrics:
    get:
      summary: Prometheus metrics.
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Outcome"}
  /api/v1/openapi.yaml:
    get:
      summary: This file.
      responses:
        "200": {description: OpenAPI 3.1., content: {application/yaml: {}}}
        default: {$ref: "#/components/responses/Outcome"}

  /api/v1/figures:
    get:
      summary: Totals of the whole broker, cheap enough to poll each second. A rate is the difference of two replies.
      responses:
        "200": {description: The figures., content: {application/json: {schema: {$ref: "#/components/schemas/Figures"}}}}
        default: {$ref: "#/components/responses/Outcome"}
  /api/v1/cluster:
    get:
      summary: Every node of the cluster. A single broker has Enabled false, and no nodes.
      responses:
        "200": {description: The cluster., content: {application/json: {schema: {$ref: "#/components/schemas/Cluster"}}}}
        default: {$ref: "#/components/responses/Outcome"}
  /api/v1/cluster/nodes/{Node}/drain:
    parameters: [{$ref: "#/components/parameters/Node"}]
    post:
      summary: Start to move a node's replicas, leaderships and vote to others. It can be stopped once its Standing is drained.
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}
    delete:
      summary: Give a draining or drained node its share again.
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}
  /api/v1/cluster/nodes/{Node}:
    parameters: [{$ref: "#/components/parameters/Node"}]
    delete:
      summary: Retire a node that is down or drained, for good. The others rebuild its replicas. Ask another node.
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}
  /api/v1/reload:
    post:
      summary: Read the configuration file again, as SIGHUP does. An invalid file gets 400 and changes nothing. In a cluster each node reads its own, and an error gives each result.
      parameters:
        - {name: AllowEveryone, in: query, schema: {type: boolean, default: false}, description: "Needed if the last policy, the clients' logins or the administrators' would go."}
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}

  /api/v1/subscriptions:
    get:
      summary: A page of subscriptions.
      parameters:
        - {name: Search, in: query, schema: {type: string}, description: "Text in the owner, name or filter, in any case."}
        - {name: Owner, in: query, schema: {type: string}, description: The exact owner.}
        - {name: Name, in: query, schema: {type: string}, description: The exact name.}
        - {name: Only, in: query, schema: {enum: [durable, non-durable, shared, administrative, backlogged]}}
        - {name: Sort, in: query, schema: {enum: [Name, Owner, Filter, Node, Backlog, OldestSeconds, InFlight, Consumers, Published, Dropped], default: Name}}
        - $ref: "#/components/parameters/Order"
        - $ref: "#/components/parameters/Offset"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: The page, and how many match in all.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [Total, Subscriptions]
                properties:
                  Total: {type: integer}
                  Subscriptions: {type: array, items: {$ref: "#/components/schemas/Subscription", unevaluatedProperties: false}}
                  Missing: {$ref: "#/components/schemas/Missing"}
        default: {$ref: "#/components/responses/Outcome"}
  /api/v1/subscriptions/{ID}:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      summary: One subscription, with its members, options and drops.
      responses:
        "200": {description: The subscription., content: {application/json: {schema: {$ref: "#/components/schemas/SubscriptionDetail"}}}}
        default: {$ref: "#/components/responses/Outcome"}
    patch:
      summary: Change the options given, and keep the backlog. Those of an administrative subscription change with its configuration object.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Options", unevaluatedProperties: false}}}
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}
    delete:
      summary: Delete a subscription with its backlog. Refused while it is in use (CWLNA0018) or administrative (CWLNA0227).
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}
  /api/v1/subscriptions/{ID}/messages:
    parameters: [{$ref: "#/components/parameters/ID"}]
    get:
      summary: Peek at the oldest messages, without consuming them.
      parameters:
        - {name: Limit, in: query, schema: {type: integer, minimum: 1, maximum: 100, default: 10}}
      responses:
        "200":
          description: The messages, oldest first.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [Messages]
                properties:
                  Messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
                  Missing: {$ref: "#/components/schemas/Missing"}
        default: {$ref: "#/components/responses/Outcome"}
    delete:
      summary: Purge the backlog, but for what is in flight. The reply has Purged.
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}

  /api/v1/clients:
    get:
      summary: A page of connected clients and offline MQTT sessions.
      parameters:
        - {name: Search, in: query, schema: {type: string}, description: "Text in the client ID, user or address, in any case."}
        - {name: ClientID, in: query, schema: {type: string}, description: The exact client ID.}
        - {name: Only, in: query, schema: {enum: [connected, offline]}}
        - {name: Sort, in: query, schema: {enum: [ClientID, User, Protocol, Address, Node, Since, Subscriptions], default: ClientID}}
        - $ref: "#/components/parameters/Order"
        - $ref: "#/components/parameters/Offset"
        - $ref: "#/components/parameters/Limit"
      responses:
        "200":
          description: The page, and how many match in all.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [Total, Clients]
                properties:
                  Total: {type: integer}
                  Clients: {type: array, items: {$ref: "#/components/schemas/Client"}}
                  Missing: {$ref: "#/components/schemas/Missing"}
        default: {$ref: "#/components/responses/Outcome"}
  /api/v1/connection:
    delete:
      summary: Disconnect a client. A persistent session stays.
      parameters: [{$ref: "#/components/parameters/ClientID"}]
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}
  /api/v1/session:
    delete:
      summary: Delete an offline MQTT session with its subscriptions. Refused while it is connected (CWLNA0213).
      parameters: [{$ref: "#/components/parameters/ClientID"}]
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}

  /ima/v1/service/status:
    get:
      summary: The state of the server.
      responses:
        "200": {description: Every component., content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Outcome"}
  /ima/v1/service/status/{Component}:
    get:
      summary: The state of one component.
      parameters:
        - {name: Component, in: path, required: true, schema: {enum: [Server, Cluster, HighAvailability, Plugin, MQConnectivity, SNMP]}}
      responses:
        "200": {description: That component., content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Outcome"}
  /ima/v1/service/Subscription/{ClientID}/{SubName}:
    delete:
      summary: Delete a subscription by name. Refused while it is in use (CWLNA0018) or administrative (CWLNA0227).
      parameters:
        - {name: ClientID, in: path, required: true, schema: {type: string}, description: The owner.}
        - {name: SubName, in: path, required: true, schema: {type: string}, description: "The rest of the path. Slashes may stay; #, % and ? must be escaped."}
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}
  /ima/v1/service/MQTTClient/{ClientID}:
    delete:
      summary: Delete an offline MQTT session with its subscriptions. Refused while it is connected (CWLNA0213).
      parameters:
        - {name: ClientID, in: path, required: true, schema: {type: string}, description: The rest of the path.}
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}
  /ima/v1/monitor/Subscription:
    get:
      summary: The subscriptions that rank first by a statistic. In a text parameter, * matches any run.
      parameters:
        - {name: SubName, in: query, schema: {type: string, default: "*"}}
        - {name: TopicString, in: query, schema: {type: string, default: "*"}}
        - {name: ClientID, in: query, schema: {type: string, default: "*"}}
        - {name: MessagingPolicy, in: query, schema: {type: string, default: "*"}}
        - {name: SubType, in: query, schema: {enum: [All, Durable, Nondurable, Admin], default: All}}
        - name: StatType
          in: query
          schema:
            type: string
            pattern: ^(AllUnsorted|(PublishedMsgs|BufferedMsgs|BufferedPercent|BufferedHWMPercent|RejectedMsgs|DiscardedMsgs|ExpiredMsgs)(Highest|Lowest))$
            default: PublishedMsgsHighest
        - $ref: "#/components/parameters/ResultCount"
      responses:
        "200":
          description: The subscriptions; none is an empty array.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [Version, Subscription]
                properties:
                  Version: {const: v1}
                  Subscription: {type: array, items: {$ref: "#/components/schemas/AmlenSubscription"}}
                  Missing: {$ref: "#/components/schemas/Missing"}
        default: {$ref: "#/components/responses/Outcome"}
  /ima/v1/monitor/MQTTClient:
    get:
      summary: MQTT sessions, the longest unchanged first.
      parameters:
        - {name: ClientID, in: query, schema: {type: string, default: "*"}}
        - {name: ConnectionState, in: query, schema: {enum: [Disconnected, Connected, All], default: Disconnected}}
        - {name: StatType, in: query, schema: {enum: [LastConnectedTimeOldest, AllUnsorted], default: LastConnectedTimeOldest}}
        - $ref: "#/components/parameters/ResultCount"
      responses:
        "200":
          description: The sessions; none is an empty array.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [Version, MQTTClient]
                properties:
                  Version: {const: v1}
                  MQTTClient:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [ClientID, IsConnected, LastConnectedTime]
                      properties:
                        ClientID: {type: string}
                        IsConnected: {type: boolean}
                        LastConnectedTime: {type: integer, description: Nanoseconds since 1970.}
                        Node: {$ref: "#/components/schemas/NodeName"}
                  Missing: {$ref: "#/components/schemas/Missing"}
        default: {$ref: "#/components/responses/Outcome"}
  /ima/v1/monitor/Cluster:
    get:
      summary: The other nodes, with this one's link to each.
      responses:
        "200":
          description: The nodes; a single broker has none.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [Version, Cluster]
                properties:
                  Version: {const: v1}
                  Cluster: {type: array, items: {$ref: "#/components/schemas/AmlenMember"}}
                  Missing: {$ref: "#/components/schemas/Missing"}
        default: {$ref: "#/components/responses/Outcome"}

  /ima/v1/configuration:
    get:
      summary: Every configuration object.
      responses:
        "200": {$ref: "#/components/responses/Configuration"}
        default: {$ref: "#/components/responses/Outcome"}
    post:
      summary: Create objects or change the fields given, all or nothing. Null unsets a field. An object of the file is refused. In a cluster the change holds on every node.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Configuration"}}}
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}
  /ima/v1/configuration/{Type}:
    parameters: [{$ref: "#/components/parameters/Type"}]
    get:
      summary: The objects of one type.
      responses:
        "200": {$ref: "#/components/responses/Configuration"}
        default: {$ref: "#/components/responses/Outcome"}
  /ima/v1/configuration/{Type}/{Name}:
    parameters:
      - $ref: "#/components/parameters/Type"
      - {name: Name, in: path, required: true, schema: {type: string}, description: The rest of the path.}
    get:
      summary: One object.
      responses:
        "200": {$ref: "#/components/responses/Configuration"}
        default: {$ref: "#/components/responses/Outcome"}
    delete:
      summary: Delete an object. An object of the file is refused.
      parameters:
        - {name: DiscardSharers, in: query, schema: {type: boolean, default: false}, description: End an administrative subscription even if offline clients share it.}
        - {name: AllowEveryone, in: query, schema: {type: boolean, default: false}, description: "Needed to delete the last policy, after which every client may do anything."}
      responses:
        "200": {$ref: "#/components/responses/Outcome"}
        default: {$ref: "#/components/responses/Outcome"}

components:
  securitySchemes:
    basic: {type: http, scheme: basic}

  parameters:
    ID: {name: ID, in: path, required: true, schema: {type: string}, description: "From a listing. After a restart it matches nothing, unless it is that of a cluster's durable subscription."}
    ClientID: {name: ClientID, in: query, required: true, schema: {type: string}}
    Node: {name: Node, in: path, required: true, schema: {type: string}, description: A node's name.}
    Order: {name: Order, in: query, schema: {enum: [asc, desc], default: asc}}
    Offset: {name: Offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
    Limit: {name: Limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
    ResultCount: {name: ResultCount, in: query, schema: {type: integer, minimum: 1, maximum: 100, default: 25}}
    Type:
      name: Type
      in: path
      required: true
      schema: {enum: [TopicPolicy, SubscriptionPolicy, AdminSubscription, DurableNamespaceAdminSub, NonpersistentAdminSub, NamedDurableAdminSub]}

  responses:
    Text: {description: Plain text., content: {text/plain: {}}}
    Outcome: {description: "Success, or why not.", content: {application/json: {schema: {$ref: "#/components/schemas/Outcome"}}}}
    Configuration:
      description: Objects by type and name. Policies are in the order in which they are tried.
      content: {application/json: {schema: {$ref: "#/components/schemas/Configuration"}}}

  schemas:
    Outcome:
      type: object
      additionalProperties: false
      required: [Version, Code, Message]
      properties:
        Version: {const: v1}
        Code: {type: string, pattern: "^CWLNA[0-9]{4}$", description: CWLNA6011 is success.}
        Message: {type: string}
        Warnings: {type: array, items: {type: string}, description: What else the change brought about.}
        Purged: {type: integer}
        Nodes: {type: array, items: {type: string}, description: "In a cluster, the nodes on which the change was made."}

    Figures:
      type: object
      additionalProperties: false
      required: [Time, Started, Published, Delivered, Dropped, Refused, Backlog, Clients, Sessions, Subscriptions, Retained,
        PausedPublishers, MemoryBytes, MemoryLimit, MessageBytes, StateBytes, StoreBytes, StoreFull]
      properties:
        Time: {type: string, format: date-time}
        Started: {type: string, format: date-time, description: The four counts below start here.}
        Published: {type: integer}
        Delivered: {type: integer}
        Dropped: {type: integer}
        Refused: {type: integer}
        Backlog: {type: integer, description: "Messages in all subscriptions, in memory or on disk."}
        Clients: {type: integer, description: Connected.}
        Sessions: {type: integer, description: "MQTT sessions, connected or not."}
        Subscriptions: {type: integer}
        Retained: {type: integer}
        PausedPublishers: {type: integer}
        MemoryBytes: {type: integer, description: What the Go runtime holds from the system.}
        MemoryLimit: {type: integer, description: The budget.}
        MessageBytes: {type: integer, description: Queued messages and unsent output.}
        StateBytes: {type: integer, description: "Clients, subscriptions and retained messages."}
        StoreBytes: {type: integer}
        StoreFull: {type: boolean}
        Nodes: {type: array, items: {type: string}, description: "In a cluster, the nodes that are summed. Started is then the latest start; take a rate only while both stay the same."}
        Missing: {$ref: "#/components/schemas/Missing"}

    Subscription:
      type: object
      required: [ID, Owner, Name, Filter, Durable, Shared, Exclusive, Administrative, Consumers, Backlog, InFlight, OldestSeconds, Published, Dropped]
      properties:
        ID: {type: string}
        Owner: {type: string, description: "A client ID, or __Shared, __SharedND, __SharedM, __Named or __Queue."}
        Name: {type: string}
        Filter: {type: string}
        Durable: {type: boolean}
        Shared: {type: boolean}
        Exclusive: {type: boolean}
        Administrative: {type: boolean}
        Consumers: {type: integer, description: Connected members.}
        Backlog: {type: integer, description: Those in flight included.}
        InFlight: {type: integer}
        OldestSeconds: {type: number, description: Age of the oldest message; 0 with no backlog.}
        Published: {type: integer, description: Messages that entered since the broker started.}
        Dropped: {type: integer, description: Messages lost since the broker started.}
        Node: {$ref: "#/components/schemas/NodeName"}
        Spans: {const: true, description: "A cluster's durable subscription, or a group with a part on every node. It has no Node, and its figures are sums."}
    SubscriptionDetail:
      $ref: "#/components/schemas/Subscription"
      unevaluatedProperties: false
      required: [Selector, Policy, Members, Options, Drops, BacklogHigh, Rejected]
      properties:
        Selector: {type: string}
        Policy: {type: string, description: The policy that granted it.}
        Members: {type: array, items: {type: string}, description: Client IDs of connected members.}
        Options: {$ref: "#/components/schemas/Options", unevaluatedProperties: false}
        Drops: {type: object, additionalProperties: {type: integer}, description: By reason.}
        BacklogHigh: {type: integer}
        Rejected: {type: integer, description: Publishes refused because it was full.}
        Parts:
          type: array
          description: Of a group that spans the cluster.
          items:
            type: object
            additionalProperties: false
            required: [Node, Consumers, Backlog, InFlight]
            properties: {Node: {type: string}, Consumers: {type: integer}, Backlog: {type: integer}, InFlight: {type: integer}}
        Missing: {$ref: "#/components/schemas/Missing"}
    Options:
      type: object
      description: In a reply, what is in force. In a request, null returns an option to its policy or default.
      properties:
        Dispatch: {enum: [round-robin, by-topic, by-client, by-key, null]}
        IdleExpiry: {type: [integer, "null"], description: Seconds; -1 is never.}
        MaxDeliveries: {type: [integer, "null"], description: -1 is no limit.}
        MaxMessages: {type: [integer, "null"], description: -1 is no limit of its own.}
        MaxMessagesBehavior: {enum: [RejectNewMessages, DiscardOldMessages, null]}
    Message:
      type: object
      additionalProperties: false
      required: [Topic, QoS, Size, Payload, Encoding, Truncated, Properties]
      properties:
        Topic: {type: string}
        QoS: {type: integer}
        Size: {type: integer, description: Bytes in the whole payload.}
        Payload: {type: string}
        Encoding: {enum: [text, base64]}
        Truncated: {type: boolean, description: There is more than the first 4 KiB of payload and 100 properties.}
        Expires: {type: string, format: date-time}
        ContentType: {type: string}
        Node: {$ref: "#/components/schemas/NodeName"}
        Properties:
          type: array
          items: {type: object, additionalProperties: false, required: [Name, Value], properties: {Name: {type: string}, Value: {type: string}}}

    Client:
      type: object
      additionalProperties: false
      required: [ClientID, User, Protocol, Address, Connected, Persistent, Subscriptions]
      properties:
        ClientID: {type: string}
        User: {type: string}
        Protocol: {type: string}
        Address: {type: string}
        Connected: {type: boolean}
        Persistent: {type: boolean}
        Since: {type: string, format: date-time, description: "When it connected or left, if that is known."}
        Node: {$ref: "#/components/schemas/NodeName"}
        Subscriptions: {type: integer}

    Status:
      type: object
      additionalProperties: false
      required: [Version]
      properties:
        Version: {const: v1}
        Server:
          type: object
          additionalProperties: false
          required: [Name, UID, Status, State, StateDescription, ServerTime, UpTimeSeconds, UpTimeDescription, Version, ErrorCode, ErrorMessage, Warnings]
          properties:
            Name: {type: string}
            UID: {type: string}
            Status: {const: Running}
            State: {const: 1}
            StateDescription: {type: string}
            ServerTime: {type: string, format: date-time}
            UpTimeSeconds: {type: integer}
            UpTimeDescription: {type: string}
            Version: {type: string}
            ErrorCode: {type: integer}
            ErrorMessage: {type: string}
            Warnings: {type: array, items: {type: string}, description: What needs an operator's attention.}
        Cluster:
          oneOf:
            - $ref: "#/components/schemas/Component"
            - type: object
              additionalProperties: false
              required: [Status, Enabled, Name, ConnectedServers, DisconnectedServers]
              properties:
                Status: {const: Active}
                Enabled: {const: true}
                Name: {type: string}
                ConnectedServers: {type: integer, description: Other nodes to which this one has a link.}
                DisconnectedServers: {type: integer}
        HighAvailability: {$ref: "#/components/schemas/Component"}
        Plugin: {$ref: "#/components/schemas/Component"}
        MQConnectivity: {$ref: "#/components/schemas/Component"}
        SNMP: {$ref: "#/components/schemas/Component"}
    Component:
      type: object
      additionalProperties: false
      required: [Status, Enabled]
      properties:
        Status: {const: Inactive}
        Enabled: {const: false}

    Missing: {type: array, items: {type: string}, description: "In a cluster, the nodes that did not answer. The reply lacks their share."}
    NodeName: {type: string, description: "In a cluster, the node that holds it."}
    Cluster:
      type: object
      additionalProperties: false
      required: [Enabled, Name, Nodes]
      properties:
        Enabled: {type: boolean}
        Name: {type: string}
        Nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
        Replicas: {type: string, description: "The cluster's setting: a number, or all."}
        Partitions: {type: array, items: {$ref: "#/components/schemas/Partition"}, description: Absent until the answering node knows the plan.}
        Missing: {$ref: "#/components/schemas/Missing"}
    Partition:
      type: object
      additionalProperties: false
      required: [Number, State, Leader, Term, Replicas]
      properties:
        Number: {type: integer}
        State:
          enum: [healthy, moving, degraded, unavailable]
          description: A moving one is building or dropping a replica. A degraded one lacks a wanted replica and is not building it. An unavailable one has no leader that answers.
        Leader: {type: string, description: "A node's name, or empty."}
        Term: {type: integer}
        Replicas:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [NodeID, Node, Role, Wanted, Answers, Behind]
            properties:
              NodeID: {type: string}
              Node: {type: string}
              Role: {enum: [leader, voter, learner, planned]}
              Wanted: {type: boolean, description: False for one that is on its way out.}
              Answers: {type: boolean, description: The leader has heard from it within a second.}
              Behind: {type: integer, description: Committed entries that it has not acknowledged.}
              CopiedBytes: {type: integer, description: "Of TotalBytes, while it is being sent a copy. Both are before compression."}
              TotalBytes: {type: integer}
    Node:
      type: object
      additionalProperties: false
      required: [ID, Name, Self, Status, Standing, Votes, Addresses]
      properties:
        ID: {type: string}
        Name: {type: string}
        Self: {type: boolean, description: It is the one that answers.}
        Status: {enum: [up, silent, down, left], description: "A silent node did not answer, but has not been found down. One that has left stopped gracefully."}
        Standing: {enum: [new, active, lost, draining, drained], description: "A new node has no share yet. A lost one has been down for longer than replace_after. A drained one keeps nothing and has no vote."}
        Votes: {type: boolean, description: It is a voter of the metadata group.}
        Addresses:
          type: object
          description: As advertised; empty if there is none, or it is not known.
          additionalProperties: false
          required: [Control, Messaging, MQTT, AMQP]
          properties: {Control: {type: string}, Messaging: {type: string}, MQTT: {type: string}, AMQP: {type: string}}
        Error: {type: string, description: Why there is no Report.}
        Report:
          type: object
          description: What the node says of itself.
          additionalProperties: false
          required: [Version, Role, Lease, Figures, Spanning, PublishRate, DeliverRate, Objects, Warnings, Links]
          properties:
            Version: {type: string}
            Role: {enum: [leader, voter, learner, joining], description: In the metadata Raft group.}
            Lease: {type: boolean}
            Figures: {$ref: "#/components/schemas/Figures"}
            Spanning: {type: integer, description: Those of its subscriptions that are parts of groups.}
            PublishRate: {$ref: "#/components/schemas/Rate"}
            DeliverRate: {$ref: "#/components/schemas/Rate"}
            Objects: {type: string, description: "A digest of its policies and administrative subscriptions, which should be the same on every node."}
            Warnings: {type: array, items: {type: string}}
            Links: {type: array, items: {$ref: "#/components/schemas/Link"}}
    Link:
      type: object
      description: A session with another node. Its counts start with the session, which outlives a broken connection.
      additionalProperties: false
      required: [PeerID, Peer, Connected, Version, Reconnects, Sent, Received, Buffered, BufferedHigh]
      properties:
        PeerID: {type: string}
        Peer: {type: string}
        Connected: {type: boolean}
        Since: {type: string, format: date-time, description: When Connected last changed.}
        Version: {type: integer, description: Of the link protocol; 0 without a session.}
        Reconnects: {type: integer}
        Sent: {$ref: "#/components/schemas/Traffic"}
        Received: {$ref: "#/components/schemas/Traffic"}
        Buffered: {type: integer, description: "Bytes held, both ways."}
        BufferedHigh: {type: integer}
    Traffic:
      type: object
      additionalProperties: false
      required: [Messages, Bytes, WireBytes, Rate]
      properties:
        Messages: {type: integer}
        Bytes: {type: integer, description: Before compression.}
        WireBytes: {type: integer, description: After it.}
        Rate: {$ref: "#/components/schemas/Rate"}
    Rate: {type: number, description: "Messages a second, over the last 5 s or so."}

    AmlenMember:
      type: object
      additionalProperties: false
      required: [ServerName, ServerUID, Status, Health, Memory, HAStatus, RetainedSync, Reconnect, ReadMsg, ReadBytes, WriteMsg, WriteBytes, ReadMsgRate, Reliable, Unreliable]
      properties:
        ServerName: {type: string}
        ServerUID: {type: string}
        Status: {enum: [Active, Connecting, Inactive]}
        StatusTime: {type: string, format: date-time}
        Health: {enum: [Green, Yellow, Red, Unknown], description: Yellow with warnings or paused publishers; red without a lease or with a full store.}
        Memory: {type: integer, description: Percent of its budget.}
        HAStatus: {const: None}
        RetainedSync: {type: boolean, description: It has its lease.}
        Reconnect: {type: integer}
        ReadMsg: {type: integer}
        ReadBytes: {type: integer}
        WriteMsg: {type: integer}
        WriteBytes: {type: integer}
        ReadMsgRate: {type: integer}
        Reliable: {$ref: "#/components/schemas/AmlenQueue"}
        Unreliable: {$ref: "#/components/schemas/AmlenQueue"}
    AmlenQueue:
      type: object
      description: One link carries every QoS, and Reliable has its BufferedBytes, SentMsgs and MsgSendRate. All else is 0.
      required: [BufferedMsgs, BufferedMsgsHWM, BufferedBytes, MaxBytes, SentMsgs, MsgSendRate, DiscardedMsgs, ExpiredMsgs, Suspend]
      additionalProperties: {type: integer}
    AmlenSubscription:
      type: object
      additionalProperties: false
      required: [SubName, TopicString, ClientID, IsDurable, IsShared, BufferedMsgs, BufferedMsgsHWM, BufferedPercent, BufferedHWMPercent,
        MaxMessages, PublishedMsgs, RejectedMsgs, DiscardedMsgs, ExpiredMsgs, Consumers, MessagingPolicy]
      properties:
        SubName: {type: string}
        TopicString: {type: string}
        ClientID: {type: string}
        IsDurable: {enum: ["True", "False"]}
        IsShared: {enum: ["True", "False"]}
        BufferedMsgs: {type: integer}
        BufferedMsgsHWM: {type: integer}
        BufferedPercent: {type: number}
        BufferedHWMPercent: {type: number}
        MaxMessages: {type: integer, description: 0 if there is no limit; the percentages are then 0.}
        PublishedMsgs: {type: integer}
        RejectedMsgs: {type: integer}
        DiscardedMsgs: {type: integer}
        ExpiredMsgs: {type: integer}
        Consumers: {type: integer}
        MessagingPolicy: {type: string}
        ConfigType: {type: string, description: Of an administrative subscription.}
        Node: {$ref: "#/components/schemas/NodeName"}

    Configuration:
      type: object
      additionalProperties: false
      properties:
        Version: {const: v1}
        TopicPolicy: {type: object, additionalProperties: {$ref: "#/components/schemas/TopicPolicy", unevaluatedProperties: false}}
        SubscriptionPolicy: {type: object, additionalProperties: {$ref: "#/components/schemas/SubscriptionPolicy", unevaluatedProperties: false}}
        AdminSubscription: {type: object, additionalProperties: {$ref: "#/components/schemas/Declaration", unevaluatedProperties: false}}
        DurableNamespaceAdminSub: {type: object, additionalProperties: {$ref: "#/components/schemas/Declaration", unevaluatedProperties: false}}
        NonpersistentAdminSub: {type: object, additionalProperties: {$ref: "#/components/schemas/Declaration", unevaluatedProperties: false}}
        NamedDurableAdminSub: {type: object, additionalProperties: {$ref: "#/components/schemas/Declaration", unevaluatedProperties: false}}
    Object:
      type: object
      description: A reply has the fields that are set. docs/security.md and docs/configuration.md explain them, and say which a new object needs.
      properties:
        Source: {enum: [file, api, undeclared], description: Ignored in a request.}
        Description: {$ref: "#/components/schemas/Text"}
        MaxMessages: {$ref: "#/components/schemas/Limit"}
        MaxMessagesBehavior: {enum: [RejectNewMessages, DiscardOldMessages, null]}
        rota_dispatch: {enum: [round-robin, by-topic, by-client, by-key, null]}
        rota_expiry: {$ref: "#/components/schemas/Limit"}
        rota_max_deliveries: {$ref: "#/components/schemas/Limit"}
        rota_selector: {$ref: "#/components/schemas/Text"}
    Policy:
      $ref: "#/components/schemas/Object"
      properties:
        ClientID: {$ref: "#/components/schemas/Text"}
        UserID: {$ref: "#/components/schemas/Text"}
        GroupID: {$ref: "#/components/schemas/Text"}
        CommonNames: {$ref: "#/components/schemas/Text"}
        ClientAddress: {$ref: "#/components/schemas/Text"}
        Protocol: {$ref: "#/components/schemas/Text"}
        ActionList: {$ref: "#/components/schemas/Text"}
        DefaultSelectionRule: {$ref: "#/components/schemas/Text"}
    TopicPolicy:
      $ref: "#/components/schemas/Policy"
      properties:
        Topic: {$ref: "#/components/schemas/Text"}
        MaxMessageTimeToLive: {$ref: "#/components/schemas/Text"}
        DisconnectedClientNotification: {enum: [false, null]}
    SubscriptionPolicy:
      $ref: "#/components/schemas/Policy"
      properties:
        Subscription: {$ref: "#/components/schemas/Text"}
    Declaration:
      $ref: "#/components/schemas/Object"
      properties:
        TopicFilter: {$ref: "#/components/schemas/Text"}
        TopicPolicy: {$ref: "#/components/schemas/Text"}
        SubscriptionPolicy: {$ref: "#/components/schemas/Text"}
        MaxQualityOfService: {enum: [0, 1, 2, null]}
        AddRetainedMsgs: {type: [boolean, "null"]}
        QualityOfServiceFilter: {enum: [None, QoS=0, QoS>0, null]}
        Exclusive: {type: [boolean, "null"]}
    Text: {type: [string, "null"]}
    Limit: {oneOf: [{type: integer, minimum: 1}, {enum: [unlimited, null]}]}

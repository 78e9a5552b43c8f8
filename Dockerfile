FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' -o /rota ./cmd/rota && mkdir /empty

FROM scratch
COPY --from=build /rota /usr/bin/rota
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /empty /data
COPY --from=build --chown=65532:65532 /empty /tmp
COPY --chown=65532:65532 packaging/container.toml /etc/rota/rota.toml
ENV PATH=/usr/bin ROTA_CONFIG=/etc/rota/rota.toml ROTA_DATA=/data
USER 65532:65532
VOLUME /data
EXPOSE 1883 5672
ENTRYPOINT ["rota"]
CMD ["serve"]

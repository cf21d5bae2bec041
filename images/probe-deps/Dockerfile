ARG PARENT
FROM ${PARENT}
WORKDIR /ocdock
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --cache /tmp/npm --no-audit --no-fund && rm -rf /tmp/npm
